import { acquire, advance, scriptRunner, times } from '../rules/script-runner.js';
import { until } from '../support/wait.js';
import { queued, scenario, type Scene } from './scene.js';

/** The ACL user that version 0.1 documents. It lacks HSCAN, PERSIST and PTTL. */
const USER = (
  'locks on >password ~lock:* &lock:* +evalsha +eval +time +get +mget +set +del +exists +type +hget +hset +hdel ' +
  '+pexpireat +pexpiretime +publish +subscribe +ping +scan +select +info +wait +cluster|slots +asking'
).split(' ');

async function start(scene: Scene, ...changes: string[]) {
  const { client, port } = await scene.server();
  await client.call('acl', 'setuser', ...USER, ...changes);
  const connect = () => scene.connected({ host: '127.0.0.1', port, username: 'locks', password: 'password' });
  return { client, connect };
}

for (const changes of [[], ['-info']]) {
  describe(`the ACL user of version 0.1 ${changes.join(' ')}`, () => {
    scenario('hands a lock to a waiter', async (scene) => {
      const { connect } = await start(scene, ...changes);
      const [first, second] = [await connect(), await connect()];
      const lock = await first.acquire('k');
      const next = second.acquire('k');
      await Promise.race([next, queued(first, 'k')]);
      await lock.release();
      expect((await next).token).toBeGreaterThan(lock.token);
    });

    scenario('inspects a lock with hundreds of holders', async (scene) => {
      const { client, connect } = await start(scene, ...changes);
      const run = await scriptRunner(client);
      await run(times(300, (index) => acquire('k', `a.${index}`, { permits: 1000, lease: 600_000 })));
      expect((await (await connect()).registry.inspect('k')).holders).toHaveLength(300);
    });
  });
}

scenario('without INFO and PERSIST, a TTL that another process has set follows the lease', async (scene) => {
  const { client, connect } = await start(scene, '-info');
  const engine = await connect();
  const run = await scriptRunner(client);
  await run(times(2, (index) => acquire('k', `a.${index}`, { permits: 3, lease: 20_000 })));
  await engine.acquire('k', { permits: 3, lease: 600_000 });
  expect(await client.pttl('lock:{k}')).toBeGreaterThan(500_000);
});

scenario('without INFO and PTTL, expired keys are swept', async (scene) => {
  const { client, connect } = await start(scene, '-info');
  const run = await scriptRunner(client, { withoutTtl: true });
  await run([advance('old', 100)]);
  expect(await client.keys('lock:{*')).toHaveLength(1);
  await connect();
  await until(async () => (await client.keys('lock:{*')).length === 0, 20_000);
});
