import type { Server } from 'node:http';
import type { INestApplication } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { AppModule } from '../app.module.js';
import type { Backend } from '../backend.js';

/** The shop on a free port, logging only trouble. */
export async function startReplica(backend: Backend, name: string): Promise<INestApplication> {
  const app = await NestFactory.create(AppModule.on(backend, name), {
    logger: ['warn', 'error'],
    forceCloseConnections: true,
  });
  // On a busy machine, closing an idle connection can cross with the demo's next request on it.
  (app.getHttpServer() as Server).keepAliveTimeout = 0;
  await app.listen(0, '127.0.0.1');
  return app;
}
