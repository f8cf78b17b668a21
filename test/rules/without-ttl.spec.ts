import { WAITER_TTL } from '../../lib/stores/protocol.js';
import { callsOf, scenario, type Scene } from '../redis/scene.js';
import { VENDORS, VOLATILE } from '../redis/vendors.js';
import { Sharded } from '../support/topologies.js';
import { VendorProxy } from '../support/vendor-proxy.js';
import { sleep, until } from '../support/wait.js';
import { acquire, advance, release, scriptRunner, times } from './script-runner.js';

const ours = async (client) => (await client.keys('lock:{*')).sort();

/** A server with all that crashes can leave, expired, and one lock and one record that stay. */
async function littered(scene: Scene) {
  const server = await scene.server(...VOLATILE);
  const run = await scriptRunner(server.client, { withoutTtl: true });
  await run([
    acquire('solo', 'a.1', { lease: 100 }),
    acquire('queue', 'a.2', { lease: 100 }),
    ...times(100, (index) => acquire('queue', `b.${index}`)),
    acquire('kept', 'a.3'),
    release('kept', 'a.3', { keep: 100 }),
    release('barred', 'a.4', { bar: 100 }),
    advance('old', 100),
    acquire('live', 'a.5', { lease: 600_000 }),
    advance('live', 600_000),
  ]);
  await server.client.set('lock:{foreign}', 'of the app');
  const names = await ours(server.client);
  expect(await Promise.all(names.map((name) => server.client.pttl(name)))).toEqual(times(8, () => -1));
  await sleep(WAITER_TTL);
  return server;
}
const STAYING = ['lock:{%record:live}', 'lock:{foreign}', 'lock:{live}'];
const swept = (client) => until(async () => (await ours(client)).length <= STAYING.length, 60_000);

scenario("a dead holder's key is free when its lease ends, and no sooner", async (scene) => {
  const server = await scene.server(...VOLATILE);
  const engine = await scene.connected(server.url);
  const run = await scriptRunner(server.client, { withoutTtl: true });
  const [{ token }] = await run([acquire('k', 'dead.1', { lease: 1000 })]);
  const lock = await engine.acquire('k');
  // Tokens are the server's clock in microseconds.
  expect((lock.token - token) / 1000).toBeGreaterThanOrEqual(1000);
  expect((lock.token - token) / 1000).toBeLessThan(2000);
  expect(await server.client.pttl('lock:{k}')).toBe(-1);
});

scenario('what has expired is swept, and nothing else', async (scene) => {
  const server = await littered(scene);
  await scene.connected(server.url);
  await swept(server.client);
  expect(await ours(server.client)).toEqual(STAYING);
});

scenario('the sweep works behind a proxy that wants one slot for a script', async (scene) => {
  const server = await littered(scene);
  const proxy = await scene.own(
    VendorProxy.start(server.port, VENDORS['Redis Cloud or Azure Managed Redis'].rules),
  );
  await scene.connected(proxy.url);
  await swept(server.client);
  expect(await ours(server.client)).toEqual(STAYING);
});

scenario('the sweep works on each shard of a Cluster', async (scene) => {
  const cluster = await scene.own(Sharded.start({ args: VOLATILE, downAfter: 15_000 }));
  const writer = await scene.connected(cluster.redis);
  await Promise.all(
    times(60, (index) => writer.runOnce(`event:${index}`, () => undefined, { remember: 100 })),
  );
  await writer.close();
  const left = () => Promise.all(cluster.nodes.map(async ({ client }) => (await ours(client)).length));
  await scene.connected(cluster.redis);
  await until(async () => (await left()).every((count) => count === 0), 60_000);
  for (const node of cluster.nodes) expect(await callsOf(node, 'scan')).toBeGreaterThan(0);
});

scenario(
  'beside many keys of the app, five processes scan no more than one, and each goes on from the last',
  async (scene) => {
    const server = await scene.server(...VOLATILE);
    await server.client.eval("for i = 1, 100000 do redis.call('SET', 'app:' .. i, '') end", 0);
    const cursors = [];
    const monitor = await server.client.monitor();
    scene.defer(() => monitor.disconnect());
    monitor.on('monitor', (_, [command, cursor]) => command === 'scan' && cursors.push(cursor));

    const first = await scene.connected(server.url);
    await until(() => server.client.exists('lock:sweep:0'), 20_000);
    await first.close();
    const startedAt = performance.now();
    await Promise.all(times(5, () => scene.connected(server.url)));
    await until(() => new Set(cursors).size >= 6, 30_000);
    expect(cursors.filter((cursor) => cursor === '0')).toHaveLength(1);
    expect(new Set(cursors).size).toBeLessThan(3 + (performance.now() - startedAt) / 1000);
    // Two processes that come at the same moment scan the same page.
    expect(cursors.length).toBeLessThan(3 * new Set(cursors).size);
  },
);

scenario('the sweep speeds up when many records have expired, also on a full server', async (scene) => {
  const server = await scene.server(...VOLATILE);
  const run = await scriptRunner(server.client, { withoutTtl: true });
  for (let start = 0; start < 40_000; start += 1000)
    await run(times(1000, (index) => advance(`once:${start + index}`, 1)));
  await server.client.config('SET', 'maxmemory', '1');
  await scene.connected(server.url);
  // At its slow pace it would take over 40 s.
  await until(async () => (await server.client.dbsize()) === 0, 35_000);
});
