import { RedisServer } from '../support/redis-server.js';
import { Replicas } from './replicas.js';

const loaders: (() => Promise<void>)[] = [];
beforeAll(() => Promise.all(loaders.map((load) => load())), 90_000);

/**
 * Declares a test with a Redis and replicas of its own. Such tests mostly wait for ticks, so
 * they overlap. Every process is loaded before the first test, since loading would delay the ticks of the others.
 */
export function scenario(
  name: string,
  settings: Parameters<Replicas['load']>,
  test: (fleet: Replicas, redis: RedisServer) => Promise<void>,
) {
  let redis: RedisServer;
  let fleet: Replicas;
  loaders.push(async () => {
    redis = await RedisServer.start();
    fleet = new Replicas(redis.url);
    await fleet.load(...settings);
  });
  afterAll(async () => {
    await fleet?.kill();
    await redis?.stop();
  });
  it.concurrent(name, () => test(fleet, redis), 90_000);
}
