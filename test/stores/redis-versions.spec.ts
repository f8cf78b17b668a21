import { RedisLockStore } from 'nestjs-distributed-lock';
import { expectMigration, expectWaitWithoutInfo } from '../redis/version-checks.js';
import { failureOf, scenario } from '../redis/scene.js';
import { describeContract } from '../support/contract.js';
import { RedisServer } from '../support/redis-server.js';
import { findOrInstall } from './support/install.js';

const SERVERS = [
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

describe.each(SERVERS)('$title', ({ title, version, program }) => {
  let server: RedisServer;
  beforeAll(async () => (server = await RedisServer.launch({ program })));
  afterAll(() => server.stop());

  it('is the server under test', async () => expect(await server.client.info()).toMatch(version));

  describeContract(`RedisLockStore on ${title}`, () => new RedisLockStore(server.url));

  scenario('serves locks in a slot that is half moved', (scene) => expectMigration(scene, program));

  scenario('finds replicas and waits for them without INFO', (scene) =>
    expectWaitWithoutInfo(scene, program),
  );

  scenario('names a denied key or command without showing the key', async (scene) => {
    for (const rules of [
      ['~other:*', '+@all'],
      ['~*', '+@all', '-set'],
    ]) {
      await server.client.acl('SETUSER', 'limited', 'reset', 'on', '>pw', ...rules);
      const engine = scene.engine(`redis://limited:pw@127.0.0.1:${server.port}`);
      const { message } = await failureOf(engine.acquire('user:42', { wait: Infinity }));
      expect(message).toContain('The Redis user needs');
      expect(message).not.toContain('user:42');
    }
  });
});
