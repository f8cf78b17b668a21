import { join } from 'node:path';
import { WAITER_TTL } from '../../../lib/stores/protocol.js';
import { Fleet, Room, times } from '../../../lib/testing/fleet.js';
import { Child } from '../../support/child.js';
import { FaultProxy } from '../../support/fault-proxy.js';
import { sleep, until } from '../../support/wait.js';

export const DEAF = { wake() {}, revoked() {}, resumed() {}, reset() {} };

export interface StoreInTrouble {
  /** The package's entry point that has the store, such as 'etcd'. */
  entry: string;
  storeClass: string;
  port: () => number;
  /** What the store's constructor takes to reach the server through `port`. */
  address: (port: number) => string;
  /** What each write of a lock sends once. */
  write: RegExp;
  /** How many documents the server has under a prefix. */
  documents: (prefix: string) => Promise<number>;
}

/** Runs `test` with replicas under a prefix of their own, and closes them. */
export async function withFleet(store, test: (fleet: Fleet) => Promise<unknown>) {
  const fleet = new Fleet(store);
  try {
    await test(fleet);
  } finally {
    await fleet.close();
  }
}

/** Has each engine call `body` under a lock without pause, for as long as `test` runs. */
export async function whileLooping(engines, options, test: (calls: number[]) => Promise<unknown>) {
  const room = new Room();
  const calls = engines.map(() => 0);
  let stopped = false;
  const loops = Promise.all(
    engines.map(async (engine, index) => {
      while (!stopped) {
        await engine.withLock('k', () => stopped || room.visit(() => sleep(1)), { wait: '40s', ...options });
        calls[index]++;
      }
    }),
  );
  try {
    await Promise.race([test(calls), loops]);
  } finally {
    stopped = true;
  }
  await loops;
  expect(room.most).toBeLessThanOrEqual(options.permits ?? 1);
}

/** How the stores that write whole documents cope with distance, busy processes and long waits. */
export function describeTrouble(store: StoreInTrouble) {
  const { entry, storeClass, port, address } = store;
  const isSql = ['postgres', 'mysql'].includes(entry);
  const createStore = (through = port()) =>
    new (jest.requireActual(`nestjs-distributed-lock/${entry}`)[storeClass])(address(through));

  /** `far` has the same prefix as `fleet`, and reaches the server through `proxy`. */
  function scenario(name: string, test: (fleet: Fleet, far: Fleet, proxy: FaultProxy) => Promise<unknown>) {
    const run = async () => {
      const proxy = await FaultProxy.start(port());
      await withFleet(createStore(), (fleet) =>
        withFleet(createStore(proxy.port), (far) =>
          test(fleet, Object.assign(far, { prefix: fleet.prefix }), proxy),
        ),
      ).finally(() => proxy.stop());
    };
    it.concurrent(name, run, 90_000);
  }

  describe(`${storeClass} in everyday trouble`, () => {
    scenario('gives a process 30 ms away its grants while two near ones loop', async (fleet, far, proxy) => {
      const engines = await Promise.all([fleet.replica(), fleet.replica(), far.replica()]);
      proxy.delay(30);
      await whileLooping(engines, {}, (calls) => until(() => Math.min(...calls) >= 10, 60_000));
    });

    scenario(
      'lets a process 30 ms away renew its permit while two near ones loop',
      async (fleet, far, proxy) => {
        const options = { permits: 3 };
        const holder = await far.replica({ lease: 3000 });
        const lock = await holder.acquire('k', options);
        let renewals = 0;
        holder.events.subscribe(({ type }) => type === 'renewed' && renewals++);
        proxy.delay(30);
        await whileLooping(await times(2, () => fleet.replica()), options, async () => {
          await until(() => renewals >= 5 || !lock.held, 20_000);
          await lock.release();
        });
      },
    );

    scenario('fails no call of a process whose event loop runs in long turns', async ({ prefix }) => {
      // An operation takes one turn on a database and two elsewhere, so each outlasts the store's timeout.
      const settings = { entry, storeClass, address: address(port()), prefix, turn: isSql ? 2100 : 1100 };
      const child = new Child(join(__dirname, 'busy.child.ts'), settings);
      const { events } = await child.next('called', 60_000).finally(() => child.kill());
      expect(events.filter((type) => type !== 'waiting')).toEqual(['acquired', 'released']);
    });

    scenario(
      'writes little for 20 idle waiters, and passes the dead ones within 2 s',
      async (fleet, far, proxy) => {
        const lock = await (await fleet.replica({ lease: '5 min' })).acquire('k');
        // The databases are spared twenty sets of connections: one process stands for ten.
        const replicas = await times(isSql ? 2 : 20, () => far.replica());
        const stop = new AbortController();
        const options = { wait: Infinity, fair: true, signal: stop.signal };
        const waits = times(20, (index) =>
          replicas[index % replicas.length].acquire('k', options).catch(() => null),
        );
        await fleet.waiting('k', 20);
        const survivor = await fleet.replica();
        const last = survivor.acquire('k', { wait: Infinity });
        await fleet.waiting('k', 21);
        const isIdle = ({ wire }) => wire.sent.at(-1).idle;
        await until(() => [survivor, ...replicas].every(isIdle), 20_000);
        await sleep(WAITER_TTL);

        let writes = 0;
        proxy.trapFor = (chunk) => void (writes += Number(store.write.test(chunk.toString('latin1'))));
        await sleep(7000);
        expect(writes / 7).toBeLessThanOrEqual(replicas.length / 4);

        await Promise.all(replicas.map(({ wire }) => wire.crash()));
        await lock.release();
        const releasedAt = performance.now();
        await last;
        expect(performance.now() - releasedAt).toBeLessThan(2000);
        stop.abort();
        await waits;
      },
    );

    scenario('wakes an idle waiter when the holder releases and closes at once', async (fleet) => {
      const [holder, waiter] = await times(2, () => fleet.replica({ lease: '5 min', shutdownTimeout: 2000 }));
      const lock = await holder.acquire('k');
      const next = waiter.acquire('k');
      await until(() => waiter.wire.sent.at(-1)?.['idle']);
      const releasedAt = performance.now();
      await lock.release();
      await holder.close();
      await (await next).release();
      // It would ask again by itself after 6 s.
      expect(performance.now() - releasedAt).toBeLessThan(3000);
    });

    scenario('deletes the marks of RunOnce that have expired, and only those', async (fleet) => {
      const engine = await fleet.replica();
      const runOnce = (key: string, remember: number) => engine.runOnce(key, () => 'ran', { remember });
      await times(20, (index) => runOnce(`kept/${index}`, 600_000));
      for (let round = 0; round < 6; round++) await times(100, (index) => runOnce(`${round}.${index}`, 100));
      await until(async () => (await sleep(250), (await store.documents(fleet.prefix)) === 20), 40_000);
      await expect(runOnce('kept/7', 600_000)).rejects.toMatchObject({ code: 'LOCK_DUPLICATE' });
      expect(await runOnce('0.0', 100)).toBe('ran');
    });

    scenario('finds the prefixes under which it has locks', async (fleet) => {
      const prefixes = [`${fleet.prefix}a.b`, `${fleet.prefix}a.b:c`, `${fleet.prefix}records`];
      const [first, second, third] = await Promise.all(prefixes.map((prefix) => fleet.replica({ prefix })));
      await Promise.all([
        first.acquire('k'),
        second.acquire('k'),
        third.registry.advanceRecord('r', 1, '', 60_000),
      ]);
      const connection = fleet.store.connect({ prefix: fleet.prefix, client: 'raw', listener: DEAF });
      const found = new Set<string>();
      for await (const page of connection.scanPrefixes()) for (const prefix of page) found.add(prefix);
      await connection.close();
      expect(prefixes.filter((prefix) => found.has(prefix))).toEqual(prefixes.slice(0, 2));
    });
  });
}
