import { join } from 'node:path';
import { type Fleet, times } from '../../../lib/testing/fleet.js';
import { useChildren } from '../../support/child.js';
import { FaultProxy } from '../../support/fault-proxy.js';
import { sleep, until } from '../../support/wait.js';
import { DEAF, whileLooping, withFleet } from '../support/trouble-suite.js';

const HOUR = 3_600_000;

export const isUp = (engine) =>
  engine.ping().then(
    () => true,
    () => false,
  );

/** A hold outlives the leader, whose clients go on with another member. */
export async function expectFailover(fleet: Fleet, killLeader: () => Promise<unknown>) {
  const [a, b] = await fleet.trio({ lease: '60s' });
  const lock = await a.acquire('k');
  await killLeader();
  for (const engine of [a, b])
    await until(() => engine.withLock('other', () => true).catch(() => false), 30_000);
  expect(await b.tryAcquire('k')).toBeNull();
  await lock.release();
  expect((await b.acquire('k')).token).toBeGreaterThan(lock.token);
}

/** What both stores must show beyond the contract. `slack` is how late the server may vouch for a lease's end. */
export function describeConsensus(title: string, module: string, server, slack: number) {
  const createStore = (port = server().port) => jest.requireActual(module).createStore({ port });
  const scenario = (name: string, test: (fleet: Fleet) => Promise<unknown>) =>
    it.concurrent(name, () => withFleet(createStore(), test), 60_000);

  describe(`${title} without a shared clock`, () => {
    scenario(
      'lets a newcomer that tries once past a dead holder, but not before its lease',
      async (fleet) => {
        const dead = await fleet.replica({ lease: 4000 });
        await dead.acquire('k');
        const grantedBy = performance.now();
        await dead.wire.crash();
        await sleep(2000);
        expect(await (await fleet.replica()).tryAcquire('k')).toBeNull();
        await sleep(grantedBy + 4000 + slack - performance.now());
        expect(await (await fleet.replica()).tryAcquire('k')).not.toBeNull();
      },
    );

    scenario('drops a dead holder on time though newcomers keep rewriting its key', async (fleet) => {
      const dead = await fleet.replica({ lease: 2000 });
      await dead.acquire('k', { mode: 'read' });
      const end = performance.now() + 2000 + slack;
      await dead.wire.crash();
      while (performance.now() < end) {
        const passing = await fleet.replica();
        await passing.withLock('k', () => sleep(100), { mode: 'read' });
        await passing.close();
      }
      expect(await (await fleet.replica()).tryAcquire('k')).not.toBeNull();
    });

    scenario(
      'aborts a cut-off holder before another enters, with a lease longer than a session',
      async (fleet) => {
        const proxy = await FaultProxy.start(server().port);
        await withFleet(createStore(proxy.port), async (far) => {
          const holder = await far.replica({ prefix: fleet.prefix, lease: 5000 });
          const lock = await holder.acquire('k');
          const { signal } = lock;
          proxy.silence();
          const next = await (await fleet.replica()).acquire('k');
          expect(signal.aborted).toBe(true);
          expect(next.token).toBeGreaterThan(lock.token);

          proxy.heal();
          await until(() => isUp(holder));
          await expect(lock.release()).rejects.toMatchObject({ code: 'LOCK_LOST' });
          expect(await holder.tryAcquire('k')).toBeNull();
        }).finally(() => proxy.stop());
      },
    );

    scenario('sends hints through its watch, also after the connection was cut', async (fleet) => {
      const proxy = await FaultProxy.start(server().port);
      await withFleet(createStore(proxy.port), async (far) => {
        // No renewal comes within the test, so only a hint can abort the signal.
        const holder = await far.replica({ prefix: fleet.prefix, lease: '10 min' });
        const operator = await fleet.replica();
        proxy.cut();
        await until(async () => {
          const lock = await holder.acquire('k').catch(() => undefined);
          if (!lock) return false;
          await operator.registry.forceRelease('k');
          return until(() => lock.signal.aborted, 1000).catch(() => lock.release().catch(() => false));
        });
      }).finally(() => proxy.stop());
    });

    scenario('refuses a write that was planned before its entry came and went', async (fleet) => {
      const connection = fleet.store.connect({ prefix: fleet.prefix, client: 'raw', listener: DEAF });
      const backend = connection['backend'];
      const read = async (name) => (await backend.read([name])).entries[0];
      const write = async (name, over, text, metadata?) =>
        (await backend.write([{ name, over, text, metadata }]))[0];
      try {
        await connection.ping();
        const ledger = await read('ledger');
        expect(await write('x', undefined, 'first')).toBe(true);
        const first = await read('x');
        expect(await write('x', first, undefined)).toBe(true);
        await until(async () => write('ledger', await read('ledger'), ledger.text));
        expect(await write('x', undefined, 'stale', ledger)).toBe(false);
        expect(await write('x', undefined, 'first')).toBe(true);
        for (const text of ['stale', undefined]) expect(await write('x', first, text)).toBe(false);
        expect((await read('x')).text).toBe('first');
      } finally {
        await connection.close();
      }
    });

    scenario('clears away dead clients and used keys, and still gives larger tokens', async (fleet) => {
      const [dead, ahead] = await fleet.trio({ lease: 1000 });
      await Promise.all(
        Array.from({ length: 250 }, (_, index) => ahead.withLock(`k${index}`, () => 0, { lease: '30s' })),
      );
      await ahead.registry.advanceRecord('job', 1, 'value', 100);
      await dead.acquire('held');
      // As if the server's clock had been an hour ahead for one grant.
      const token = (Date.now() + HOUR) * 1000;
      await new Promise((resolve) => {
        const raw = fleet.store.connect({ prefix: fleet.prefix, client: 'raw', listener: DEAF });
        const release = { type: 'release', key: 'k0', id: 'raw.1', token, keep: 0, bar: 0 } as const;
        raw.execute([release], () => resolve(raw.close()));
      });
      await dead.wire.crash();

      const kept = async () =>
        (await server().names(fleet.prefix)).filter((name) => !name.startsWith('inbox:'));
      while ((await kept()).length > 1) await sleep(250);
      expect(await kept()).toEqual(['ledger']);
      expect((await (await fleet.replica()).acquire('k0')).token).toBeGreaterThan(token);
      await fleet.close();
      await until(async () =>
        (await server().names(fleet.prefix)).every((name) => !name.startsWith('inbox:')),
      );
    });
  });

  describe(`${title} under strain`, () => {
    const startChild = useChildren();

    // The limit only ends a run that has jammed. How fast it goes depends on the machine.
    it(
      'grants one key hundreds of times among 50 engines, and to each of them',
      () =>
        withFleet(createStore(), async (fleet) => {
          const engines = await times(50, () => fleet.replica());
          await whileLooping(engines, {}, (calls) =>
            until(() => Math.min(...calls) > 0 && calls.reduce((sum, each) => sum + each) >= 200, 75_000),
          );
        }),
      120_000,
    );

    it(
      'excludes, and keeps tokens rising, between replicas whose clocks are an hour off',
      () =>
        withFleet(createStore(), async (fleet) => {
          const settings = { module, port: server().port, prefix: fleet.prefix, lease: 3000 };
          const [ahead, behind] = [HOUR, -HOUR].map((skew) =>
            startChild(join(__dirname, 'skewed.child.ts'), { ...settings, skew }),
          );
          await Promise.all([ahead.next('ready'), behind.next('ready')]);
          const attempt = async (child, keep = false) => {
            child.send({ key: 'k', keep });
            const { token, clockError } = await child.next('tried');
            expect(Math.abs(clockError)).toBeLessThan(2000);
            return token;
          };
          const tokens = [];
          for (const child of [ahead, behind, ahead]) tokens.push(await attempt(child));
          tokens.push(await attempt(behind, true));
          expect(await attempt(ahead)).toBeUndefined();
          await behind.kill();
          expect(await attempt(ahead)).toBeUndefined();
          tokens.push(await until(() => attempt(ahead), 3000 + 2000));
          expect(tokens.every(Number.isSafeInteger)).toBe(true);
          expect(tokens).toEqual([...new Set(tokens)].sort((a, b) => a - b));
        }),
      60_000,
    );

    it(
      'refuses more holders than one entry can take, and goes on serving those it has',
      () =>
        withFleet(createStore(), async (fleet) => {
          const engine = await fleet.replica({ lease: '5 min' });
          const options = { permits: 10_000, name: 'é'.repeat(200) };
          const locks = [];
          const fill = async () => {
            while (locks.length < 2000)
              locks.push(
                ...(await Promise.all(Array.from({ length: 100 }, () => engine.tryAcquire('k', options)))),
              );
          };
          await expect(fill()).rejects.toThrow('at most 500 kB');
          expect(locks.length).toBeGreaterThanOrEqual(600);
          await Promise.all(locks.map((lock) => lock.release()));
          expect(await engine.tryAcquire('k', options)).not.toBeNull();
        }),
      60_000,
    );

    it(
      'tells holders when the server has lost its data, keeps others out, and gives larger tokens',
      () =>
        withFleet(createStore(), async (fleet) => {
          const lock = await (await fleet.replica({ lease: '5 min' })).acquire('k');
          await server().restart({ wipe: true });
          await until(() => lock.signal.aborted, 20_000);
          const newcomer = await fleet.replica();
          expect(await newcomer.tryAcquire('k')).toBeNull();
          await expect(lock.release()).rejects.toMatchObject({ code: 'LOCK_LOST' });
          expect((await newcomer.acquire('k')).token).toBeGreaterThan(lock.token);
        }),
      90_000,
    );
  });
}
