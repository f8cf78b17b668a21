import { hostname } from 'node:os';
import { Logger } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { AppModule } from './app.module.js';
import { memoryBackend, redisBackend } from './backend.js';

async function bootstrap(): Promise<void> {
  const setting = (name: string): string | undefined => process.env[name]?.trim() || undefined;
  const logger = new Logger('Shop');
  const url = setting('REDIS_URL');
  if (!url) {
    logger.warn(
      'REDIS_URL is not set, so data and locks are in the memory of this process. Set it to run replicas.',
    );
  }
  const backend = url ? redisBackend(url, setting('SHOP_PREFIX') ?? 'shop:') : memoryBackend();

  const app = await NestFactory.create(AppModule.on(backend, `${hostname()}:${process.pid}`));
  app.enableShutdownHooks();
  await app.listen(setting('PORT') ?? 3000, setting('HOST') ?? '127.0.0.1');
  logger.log(`Listening on ${await app.getUrl()}`);
}

void bootstrap();
