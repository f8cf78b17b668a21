import { Logger, type OnApplicationShutdown } from '@nestjs/common';
import { Redis } from 'ioredis';
import { Database } from './database.js';

export class RedisDatabase extends Database implements OnApplicationShutdown {
  private readonly redis: Redis;

  constructor(url: string, keyPrefix: string) {
    super();
    const logger = new Logger('Database');
    this.redis = new Redis(url, { keyPrefix, lazyConnect: true, maxRetriesPerRequest: 2 });
    this.redis.on('error', (error: Error) => logger.error(error.message));
  }

  async get<T>(key: string): Promise<T | undefined> {
    const text = await this.redis.get(key);
    return text === null ? undefined : (JSON.parse(text) as T);
  }

  async set(key: string, value: unknown): Promise<void> {
    await this.redis.set(key, JSON.stringify(value));
  }

  async append(list: string, value: unknown, keep = Infinity): Promise<void> {
    const length = await this.redis.rpush(list, JSON.stringify(value));
    if (length > keep) await this.redis.ltrim(list, -keep, -1);
  }

  count(list: string): Promise<number> {
    return this.redis.llen(list);
  }

  async list<T>(list: string): Promise<T[]> {
    return (await this.redis.lrange(list, 0, -1)).map((text) => JSON.parse(text) as T);
  }

  async clear(list: string): Promise<void> {
    await this.redis.del(list);
  }

  onApplicationShutdown(): void {
    this.redis.disconnect();
  }
}
