import { Cluster } from 'ioredis';
import { RedissonLockStore, RedlockStore } from 'nestjs-distributed-lock/core';
import { useRedis } from '../support/redis-server.js';
import { Sentinels, Sharded } from '../support/topologies.js';
import { rowsOf, useCli } from './cli.js';
import { keysOf, useEngines } from './engines.js';

const cli = useCli();
const start = useEngines();
const KEYS = Array.from({ length: 60 }, (_, index) => `k${index}`).sort();
const addresses = (servers) => servers.map(({ port }) => `127.0.0.1:${port}`).join(', ');

/** Lists and releases through the command line, and gives the doctor's findings. */
async function operate(engine, target: string[]) {
  await engine.acquire(KEYS);
  expect(await keysOf(engine.registry.list())).toEqual(KEYS);
  const listed = await cli.run(['list', ...target]);
  expect(listed).toMatchObject({ code: 0, stderr: '' });
  expect(
    rowsOf(listed.stdout)
      .map(({ KEY }) => KEY)
      .sort(),
  ).toEqual(KEYS);
  expect((await cli.run(['release', 'k7', '--yes', ...target])).code).toBe(0);
  expect(await engine.registry.inspect('k7')).toBeNull();

  const { code, stdout } = await cli.run(['doctor', '--json', ...target]);
  const findings = JSON.parse(stdout);
  expect([code, findings.filter(({ status }) => status === 'fail')]).toEqual([0, []]);
  return findings.filter(({ check }) => check === 'replicas');
}

describe('a Cluster', () => {
  let cluster: Sharded;
  beforeAll(async () => (cluster = await Sharded.start({ downAfter: 15_000 })), 60_000);
  afterAll(() => cluster.stop());

  it('is covered whole from one address', async () => {
    const engine = start({ redis: new Cluster(cluster.seeds, { lazyConnect: true }) });
    const findings = await operate(engine, ['--cluster', addresses([cluster.nodes[1]])]);
    expect(findings.map(({ server }) => server).sort()).toEqual(addresses(cluster.nodes).split(', ').sort());
    for (const { client } of cluster.nodes) expect(await client.dbsize()).toBeGreaterThan(0);
  });

  it('is covered whole when a node is named as a lone server', async () => {
    const engine = start({ redis: { cluster: cluster.seeds }, prefix: 'other:' });
    await operate(engine, ['--prefix', 'other:', '--redis', addresses([cluster.nodes[0]])]);
  });
});

describe('Sentinels', () => {
  let group: Sentinels;
  beforeAll(
    async () => (group = await Sentinels.start({ sentinels: 1, replicas: 1, downAfter: 15_000 })),
    60_000,
  );
  afterAll(() => group.stop());

  it('lead to the primary', async () => {
    const target = ['--sentinel', addresses(group.sentinels), '--sentinel-name', group.name];
    expect(await operate(start({ redis: group.redis }), target)).toMatchObject([
      { status: 'ok', detail: '1 connected' },
    ]);
  });

  it('are told from a primary, and so is a replica', async () => {
    const [sentinel, replica, unknownName] = await Promise.all([
      cli.run(['list', '--redis', addresses(group.sentinels)]),
      cli.run(['doctor', '--redis', addresses([group.nodes[1]])]),
      cli.run(['list', '--sentinel', addresses(group.sentinels)]),
    ]);
    expect(sentinel).toMatchObject({ code: 2, stderr: expect.stringContaining('--sentinel') });
    expect(replica).toMatchObject({ code: 1, stdout: expect.stringContaining('is a replica') });
    expect(unknownName).toMatchObject({ code: 2, stderr: expect.stringContaining('--sentinel-name') });
  });
});

describe('the servers of a RedlockStore', () => {
  const servers = [useRedis(), useRedis(), useRedis()];

  it('are asked together', async () => {
    const engine = start({ store: new RedlockStore(servers.map((server) => server().url)) });
    expect(await operate(engine, ['--redlock', addresses(servers.map((server) => server()))])).toHaveLength(
      3,
    );
  });
});

describe('a RedissonLockStore', () => {
  const redis = useRedis();

  it('is seen with --redisson, which a command that finds nothing suggests', async () => {
    const engine = start({ store: new RedissonLockStore(redis().url, { namePrefix: 'shop:' }) });
    await operate(engine, ['--redis', redis().url, '--redisson', '--name-prefix', 'shop:']);
    expect(await cli.run(['inspect', 'k1', '--redis', redis().url])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('add --redisson'),
    });
  });
});
