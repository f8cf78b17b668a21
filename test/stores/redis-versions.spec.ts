import { RedisLockStore } from 'nestjs-distributed-lock';
import { expectMigration, expectWaitWithoutInfo } from '../redis/version-checks.js';
import { rowsOf, useCli } from '../operations/cli.js';
import { failureOf, scenario } from '../redis/scene.js';
import { expectRefusalWithoutWrites, expectWorkWhenFull } from '../rules/server-checks.js';
import { describeContract } from '../support/contract.js';
import { RedisServer } from '../support/redis-server.js';
import { findOrInstall } from './support/install.js';

const SERVERS = [
  {
    title: 'Redis 6.2',
    version: /^redis_version:6\.2\./m,
    program: findOrInstall({ name: 'redis-server', cache: 'redis-6', conda: ['redis-server=6.2'] }),
  },
  {
    title: 'Redis 8',
    version: /^redis_version:8\./m,
    program: findOrInstall({ name: 'redis-server', conda: ['redis-server=8'] }),
  },
  {
    title: 'Valkey',
    version: /^valkey_version:/m,
    program: findOrInstall({ name: 'valkey-server', conda: ['valkey-server'] }),
  },
];

const cli = useCli();

describe.each(SERVERS)('$title', ({ title, version, program }) => {
  let server: RedisServer;
  beforeAll(async () => (server = await RedisServer.launch({ program })).pastGrace());
  afterAll(() => server.stop());

  it('is the server under test', async () => expect(await server.client.info()).toMatch(version));

  describeContract(`RedisLockStore on ${title}`, () => new RedisLockStore(server.url));

  scenario('serves locks in a slot that is half moved', (scene) => expectMigration(scene, program));

  scenario('finds replicas and waits for them without INFO', (scene) =>
    expectWaitWithoutInfo(scene, program),
  );

  for (const check of [expectWorkWhenFull, expectRefusalWithoutWrites]) {
    scenario(`the script passes ${check.name}`, async (scene) =>
      check(await scene.own(RedisServer.launch({ program }))),
    );
  }

  it('passes doctor', async () => {
    const { code, stdout } = await cli.run(['doctor', '--redis', server.url]);
    expect([code, rowsOf(stdout).at(-1)]).toMatchObject([0, { CHECK: 'lock', STATUS: 'ok' }]);
  });

  scenario('keeps locks without a TTL under volatile-lru, also when memory is full', async (scene) => {
    const args = ['--maxmemory', '100mb', '--maxmemory-policy', 'volatile-lru'];
    const { url, client } = await scene.own(RedisServer.launch({ program, args }));
    const [holder, rival] = [scene.engine(url), scene.engine(url)];
    const lock = await holder.acquire('k');
    expect(await client.pttl('lock:{k}')).toBe(-1);
    await client.config('SET', 'maxmemory', '1');
    await expect(rival.acquire('k', { wait: 100 })).rejects.toMatchObject({ code: 'LOCK_BUSY' });
    await lock.release();
    await expect(rival.withLock('k', async () => 'in')).resolves.toBe('in');
  });

  scenario('moves to the new primary when its own is demoted', async (scene) => {
    const [old, promoted] = await Promise.all([1, 2].map(() => scene.own(RedisServer.launch({ program }))));
    const address = await scene.proxy(old);
    const engine = await scene.connected(address.url);
    await engine.withLock('k', async () => undefined);
    address.targetPort = promoted.port;
    await old.client.replicaof('127.0.0.1', promoted.port);
    await engine.withLock('k', async () => expect(await promoted.client.exists('lock:{k}')).toBe(1));
  });

  scenario('names a denied key or command without showing the key', async (scene) => {
    for (const rules of [
      ['~other:*', '+@all'],
      ['~*', '+@all', '-set', '-hset'],
    ]) {
      await server.client.acl('SETUSER', 'limited', 'reset', 'on', '>pw', ...rules);
      const engine = scene.engine(`redis://limited:pw@127.0.0.1:${server.port}`);
      const { message } = await failureOf(engine.acquire('user:42', { wait: Infinity }));
      expect(message).toContain('The Redis user needs');
      expect(message).not.toContain('user:42');
    }
  });
});
