// What the script relies on in the server, and so is checked on each version.
import type { RedisServer } from '../support/redis-server.js';
import { acquire, advance, release, renew, scriptRunner } from './script-runner.js';

/** Each batch starts with another kind of write, since only the first write of a script can be refused. */
export async function expectWorkWhenFull({ client }: RedisServer) {
  await client.config('SET', 'maxmemory', '1');
  await expect(client.set('any', 'thing')).rejects.toThrow('OOM');
  for (const withoutTtl of [false, true]) {
    const runBatch = await scriptRunner(client, { withoutTtl });
    const run = async (operation) => (await runBatch([operation]))[0];
    const key = `k-${withoutTtl}`;
    await client.config('SET', 'maxmemory', '0');
    const { token } = await run(acquire(key, 'a.1'));
    await client.config('SET', 'maxmemory', '1');

    expect(await run(renew(key, 'a.1', token))).toBe(token);
    expect(await run(renew(key, 'a.1', token + 1))).toBe(token);
    expect(await run(acquire(key, 'b.1'))).toMatchObject({ granted: false });
    expect(await run(release(key, 'a.1'))).toBe(token + 1);
    expect(await run(acquire(key, 'b.1'))).toMatchObject({ granted: true });
    expect(await run(acquire(`new-${key}`, 'c.1'))).toMatchObject({ granted: true });
    expect(await run(advance(key, 60_000))).toMatchObject({ version: 1 });
  }
}

/** Redis 6 does not apply min-replicas-to-write to scripts, so the server is made a replica, of itself. */
export async function expectRefusalWithoutWrites({ client, port }: RedisServer) {
  const run = await scriptRunner(client);
  const [{ token }] = await run([acquire('held', 'a.1')]);
  await client.replicaof('127.0.0.1', port);
  for (const operation of [
    acquire('free', 'b.1'),
    acquire('held', 'b.1'),
    renew('held', 'a.1', token),
    release('held', 'a.1', { token }),
    advance('record', 1000),
    { type: 'inspect', key: 'free' },
  ]) {
    await expect(run([operation])).rejects.toThrow('READONLY');
  }
  expect(await client.keys('*')).toEqual(['lock:{held}']);
}
