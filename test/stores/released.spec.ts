// The released commit and the current source, side by side as in a rolling deploy.
import { randomUUID } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { WAITER_TTL } from '../../lib/stores/protocol.js';
import { arbitraryBatches, checkAll, compare, CURRENT } from '../rules/comparison.js';
import { Child } from '../support/child.js';
import { useRedis } from '../support/redis-server.js';
import { buildReleased } from '../support/released.js';
import { sleep, until } from '../support/wait.js';
import { EtcdServer } from './etcd/etcd-server.js';
import { useMysql } from './support/mysql-server.js';
import { usePostgres } from './support/postgres-server.js';
import { ZookeeperServer } from './zookeeper/zookeeper-server.js';

const folder = buildReleased();

function startProcess(settings: object) {
  const child = new Child(join(__dirname, 'released/process.child.ts'), settings);
  return Object.assign(child, {
    async run(command: string, ...parameters: unknown[]) {
      const type = randomUUID();
      child.send({ type, command, parameters });
      const { result, error } = await child.next(type, 50_000);
      if (error) throw new Error(error);
      return result;
    },
  });
}

/** `args` are those of the store's constructor. The released process is given `releasedOptions` after them. */
function describeDeploy(
  entry: string,
  className: string,
  args: () => unknown[],
  { queues = true, releasedOptions = [] } = {},
) {
  let processes: ReturnType<typeof startProcess>[];
  beforeAll(async () => {
    const current = { entry, className, args: args(), prefix: `test-${randomUUID()}:` };
    const released = { ...current, folder, args: [...args(), ...releasedOptions] };
    processes = [released, current, current].map(startProcess);
    for (const each of processes)
      await each.run('acquire', 'warm-up').then(() => each.run('release', 'warm-up'));
  });
  afterAll(() => Promise.all(processes.map((each) => each.kill())));

  it.concurrent.each(queues ? [false, true] : [false])(
    'exclude each other and all get on, fair: %s',
    async (fair) => {
      const directory = mkdtempSync(join(tmpdir(), 'lock-released-'));
      const [file, key] = [join(directory, 'counter'), `counter-${fair}`];
      try {
        writeFileSync(file, '0 0'.padStart(30));
        const working = Promise.all(processes.map((each) => each.run('keepUpdating', key, file, { fair })));
        await Promise.race([working, Promise.all(processes.map((each) => each.next(key, 50_000)))]);
        await Promise.all(processes.map((each) => each.run('stopUpdating', key)));
        const updates = (await working).reduce((sum, count) => sum + count);
        expect(parseInt(readFileSync(file, 'utf8'))).toBe(updates);
      } finally {
        rmSync(directory, { recursive: true });
      }
    },
  );

  it.concurrent("take over each other's lock when its holder goes silent", async () => {
    const [released, current] = processes;
    const first = await released.run('acquire', 'silent', { lease: 1000, maxHold: 1000 });
    const second = await current.run('acquire', 'silent', { lease: 1000, maxHold: 1000 });
    const third = await released.run('acquire', 'silent');
    expect(second).toBeGreaterThan(first);
    expect(third).toBeGreaterThan(second);
  });

  it.concurrent("see each other's lone holder, and each other's records", async () => {
    const [released, current] = processes;
    for (const [holder, other, key] of [
      [released, current, 'old'],
      [current, released, 'new'],
    ] as const) {
      await holder.run('acquire', key);
      expect(await other.run('isFree', key)).toBe(false);
      await holder.run('release', key);
      expect(await other.run('isFree', key)).toBe(true);
    }
    expect(await current.run('advance', 2, { by: 'current' })).toEqual({ by: 'current' });
    expect(await released.run('advance', 2, { by: 'released' })).toEqual({ by: 'current' });
    expect(await released.run('advance', 3, { by: 'released' })).toEqual({ by: 'released' });
    expect(await current.run('advance', 3, { by: 'current' })).toEqual({ by: 'released' });
  });

  if (!queues) return;

  it.concurrent.each([0, 1])('are served in order after a long wait behind process %i', async (first) => {
    const key = `queue-${first}`;
    const holder = processes[first];
    const waiters = [processes[2], ...processes.slice(0, 2).filter((each) => each !== holder)];
    const tokens = [await holder.run('acquire', key)];
    const served = [];
    for (const waiter of waiters) {
      served.push(waiter.run('acquire', key).then((token) => waiter.run('release', key).then(() => token)));
      await until(async () => (await holder.run('waiting', key)) === served.length, 20_000);
    }
    // Long enough for a current process to go idle.
    await sleep(2 * WAITER_TTL);
    await holder.run('release', key);
    tokens.push(...(await Promise.all(served)));
    expect(tokens).toEqual([...new Set(tokens)].sort((a, b) => a - b));
  });

  it.concurrent('keep a lock that was handed off for its ticket', async () => {
    const [released, current, worker] = processes;
    await current.run('acquire', 'ticket');
    const ticket = await current.run('handOff', 'ticket');
    let entered = false;
    const waiting = released.run('acquire', 'ticket').then(() => (entered = true));
    await until(async () => (await current.run('waiting', 'ticket')) === 1, 20_000);
    expect(entered).toBe(false);
    await worker.run('resume', ticket);
    await waiting;
  });
}

describe('the rules of both versions, applied to the same keys in turn', () => {
  const redis = useRedis();
  const load = (path) => createRequire(folder)(join(folder, 'dist/cjs/lib/stores', path));
  const { OWN_DIALECT } = load('redis/dialect.js');
  const released = {
    dialect: {
      ...OWN_DIALECT,
      encode: (...args) => OWN_DIALECT.encode(...args.slice(0, 3), args[3].clustered),
    },
    decodeReply: load('redis/codec.js').decodeReply,
    applyToDocument: load('document/document.js').applyToDocument,
  };
  // A released process has ids of its own, and sends none of the newer fields.
  const asReleased = ({ id, ...operation }) => ({
    ...operation,
    id: operation.type === 'revoke' ? id : `old-${id}`,
    resume: undefined,
    handOff: undefined,
  });

  it('come to the same in Redis as in the stores that keep documents', () =>
    checkAll(
      arbitraryBatches({ batch: { withoutTtl: fc.boolean(), isReleased: fc.boolean() } }),
      (batches) =>
        compare(
          redis().client,
          batches.map(({ isReleased, operations, ...batch }) => ({
            ...batch,
            rules: isReleased ? released : CURRENT,
            // It would take a record that waits for the sweep for a live one, so none expires here.
            operations: operations.map((each) => ({ ...(isReleased ? asReleased(each) : each), ttl: 1e9 })),
          })),
        ),
      200,
    ));
});

describe('on Redis', () => {
  const redis = useRedis();
  describeDeploy('core', 'RedisLockStore', () => [redis().url]);
});

describe('on a Redis that evicts, where only the released process has allowEviction', () => {
  const redis = useRedis('--maxmemory', '100mb', '--maxmemory-policy', 'volatile-lru');
  describeDeploy('core', 'RedisLockStore', () => [redis().url], {
    releasedOptions: [{ allowEviction: true }],
  });
});

describe("on Redisson's locks", () => {
  const redis = useRedis();
  describeDeploy('core', 'RedissonLockStore', () => [redis().url], { queues: false });
});

describe('on RedLock', () => {
  const servers = [useRedis(), useRedis(), useRedis()];
  describeDeploy('core', 'RedlockStore', () => [servers.map((server) => server().url)], { queues: false });
});

describe('on PostgreSQL', () => {
  const server = usePostgres();
  describeDeploy('postgres', 'PostgresLockStore', () => [server().url]);
});

describe('on MySQL', () => {
  const server = useMysql();
  describeDeploy('mysql', 'MysqlLockStore', () => [server().url]);
});

describe.each([
  { entry: 'etcd', className: 'EtcdLockStore', Server: EtcdServer, scheme: 'http://' },
  { entry: 'zookeeper', className: 'ZookeeperLockStore', Server: ZookeeperServer, scheme: '' },
])('on $entry', ({ entry, className, Server, scheme }) => {
  let server;
  beforeAll(async () => {
    [server] = await Server.plan(1);
    await server.resume();
  }, 90_000);
  afterAll(() => server.stop());
  describeDeploy(entry, className, () => [`${scheme}127.0.0.1:${server.port}`]);
});
