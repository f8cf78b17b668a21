import type { LockStore } from 'nestjs-distributed-lock/core';
import { EtcdLockStore } from 'nestjs-distributed-lock/etcd';
import { MysqlLockStore } from 'nestjs-distributed-lock/mysql';
import { PostgresLockStore } from 'nestjs-distributed-lock/postgres';
import { ZookeeperLockStore } from 'nestjs-distributed-lock/zookeeper';
import { pausedJobs } from '../../lib/jobs/pauses.js';
import { rowsOf, useCli } from '../operations/cli.js';
import { useEngines } from '../operations/engines.js';
import { freePort } from '../support/server-process.js';
import { EtcdServer } from './etcd/etcd-server.js';
import { useCertificate } from './support/certificate.js';
import { useMysql } from './support/mysql-server.js';
import { usePostgres } from './support/postgres-server.js';
import { ZookeeperServer } from './zookeeper/zookeeper-server.js';

// With no ioredis.
const cli = useCli(['pg', 'mysql2', 'node-zookeeper-client']);
const start = useEngines();

/** What someone on call does, knowing neither the key nor the prefix. */
async function operate(store: LockStore, target: string[], env = {}) {
  const run = (...args: string[]) => cli.run([...args, ...target], env);
  const inShop = (...args: string[]) => run(...args, '--prefix', 'shop:');
  const engine = start({ store, prefix: 'shop:' });
  await engine.acquire('order:42', { name: 'settle', lease: '2 min' });

  expect(await run('list')).toEqual({
    code: 0,
    stdout: '',
    stderr:
      'No locks are held under the prefix "lock:"\nThere are locks under other prefixes. Try --prefix shop:\n',
  });
  expect(rowsOf((await inShop('list')).stdout)).toMatchObject([{ KEY: 'order:42', METHOD: 'settle' }]);
  expect((await inShop('release', 'order:42', '--yes')).code).toBe(0);
  expect(await start({ store, prefix: 'shop:' }).withLock('order:42', () => 'in', { wait: 0 })).toBe('in');

  expect((await inShop('pause', 'report', '--force')).code).toBe(0);
  expect(await pausedJobs(engine.registry)).toEqual(['report']);
  const { code, stdout } = await inShop('doctor', '--json');
  expect([code, JSON.parse(stdout)]).toMatchObject([0, [{ check: 'lock', status: 'ok' }]]);
}

describe.each([
  ['--postgres', PostgresLockStore, usePostgres],
  ['--mysql', MysqlLockStore, useMysql],
])('nest-locks %s', (option, Store, useServer) => {
  const server = useServer();

  it('finds and frees a stuck lock, with the password in the environment', async () => {
    const target = [option, server().url.replace(':secret', ''), '--table', 'locks'];
    await operate(new Store(server().url, { table: 'locks' }), target, { NEST_LOCKS_PASSWORD: 'secret' });
  });

  it('says that a table is missing, and does not create it', async () => {
    const outcome = await cli.run(['list', option, server().url]);
    expect(outcome).toMatchObject({
      code: 3,
      stderr: expect.stringMatching(/distributed_locks.* does not exist/),
    });
    await expect(server().query('SELECT * FROM distributed_locks')).rejects.toThrow(/exist/);
  });

  it('exits with 3 and shows no password when the server refuses or is away', async () => {
    const refused = server().url.replace('secret', 'hunter2');
    const away = refused.replace(String(server().port), String(await freePort()));
    for (const { code, stdout, stderr } of await Promise.all(
      [refused, away].map((url) => cli.run(['doctor', option, url])),
    )) {
      expect([code, stderr]).toEqual([3, expect.stringMatching(/password|ECONNREFUSED/)]);
      expect(stdout + stderr).not.toContain('hunter2');
    }
  });
});

describe('nest-locks --etcd', () => {
  const { cert, key, ca } = useCertificate();
  let server: EtcdServer;
  beforeAll(async () => {
    [server] = await EtcdServer.plan();
    server.scheme = 'https';
    server.flags.push(`--cert-file=${cert}`, `--key-file=${key}`);
    await server.resume();
  });
  afterAll(() => server.stop());

  it('finds and frees a stuck lock, over TLS', () =>
    operate(new EtcdLockStore(server.url, { tls: { ca } }), ['--etcd', server.url, '--tls-ca', cert]));
});

describe('nest-locks --zookeeper', () => {
  let server: ZookeeperServer;
  beforeAll(async () => {
    [server] = await ZookeeperServer.plan();
    await server.resume();
  });
  afterAll(() => server.stop());

  it('finds and frees a stuck lock', () =>
    operate(new ZookeeperLockStore(server.address), ['--zookeeper', server.address]));
});
