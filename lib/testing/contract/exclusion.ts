import assert from 'node:assert/strict';
import { setImmediate as tick, setTimeout as sleep } from 'node:timers/promises';
import { Room, times } from '../fleet.js';
import { assertRising, BUSY, type Cases, takes } from './case.js';

const ODD_KEYS = [
  ...[
    'k',
    'K',
    'k ',
    ' k',
    'k:queue',
    'k:',
    '{k}',
    '{k}}',
    'k}',
    '{}',
    '%7Bk%7D',
    '%25',
    'k*',
    'k?',
    '[k]',
    'k\\',
  ],
  ...[
    'k\n',
    'k\r\n',
    'k\0',
    'k\0x',
    "k'; --",
    'k"',
    'k/',
    'k/x',
    '..',
    '.',
    'k_',
    'é',
    'e\u0301',
    'e',
    '🔒',
    '🔓',
  ],
  ...['%record:k', 'x'.repeat(1024), `${'x'.repeat(1023)}y`, '🔒'.repeat(256)],
];

export const exclusion: Cases = {
  async 'loses no update between callers in three processes, and gives them rising tokens'(fleet) {
    const tokens: number[] = [];
    let counter = 0;
    const increment = async ({ token }: { token: number }): Promise<void> => {
      tokens.push(token);
      const read = counter;
      await tick();
      counter = read + 1;
    };
    await times(2, () => increment({ token: 0 }));
    assert.equal(counter, 1, 'without the lock, an update is lost');

    tokens.length = counter = 0;
    const replicas = await fleet.trio({ wait: '25s' });
    await Promise.all(
      replicas.map((replica) =>
        times(8, async () => {
          for (let round = 0; round < 10; round++) await replica.withLock('k', increment);
        }),
      ),
    );
    assert.equal(counter, 240);
    assertRising(tokens);
    await fleet.free('k');
  },

  async 'gives rising tokens when the lock is free in between'(fleet) {
    const replicas = await fleet.trio();
    const tokens: number[] = [];
    for (let round = 0; round < 10; round++) {
      for (const replica of replicas) tokens.push(await replica.withLock('k', (lock) => lock.token));
    }
    assertRising(tokens);
  },

  async 'answers a single try at once, in the same process too'(fleet) {
    const [a, b] = await fleet.trio();
    const lock = await a.acquire('k');
    assert.equal(await a.tryAcquire('k'), null);
    assert.equal(await b.tryAcquire('k'), null);
    await lock.release();
    await lock.release();
    assert.equal(lock.held, false);
    assert.equal((await b.tryAcquire('k'))?.held, true);
  },

  async 'ends a wait on time, without running the body'(fleet) {
    const [a, b] = await fleet.trio();
    await a.acquire('k');
    for (const replica of [a, b]) {
      await takes(300, 2300, () =>
        assert.rejects(
          replica.withLock('k', () => assert.fail(), { wait: 300 }),
          BUSY,
        ),
      );
    }
    await fleet.waiting('k', 0);
  },

  async 'grants a free lock however short the wait'(fleet) {
    const replica = await fleet.replica();
    for (const wait of [0, 1]) assert.equal(await replica.withLock('k', () => wait, { wait }), wait);
  },

  async 'releases after the body throws, and passes the error on'(fleet) {
    const [a, b] = await fleet.trio();
    const error = new Error('from the body');
    await assert.rejects(
      a.withLock('k', () => Promise.reject(error)),
      (thrown) => thrown === error,
    );
    assert.ok(await b.tryAcquire('k'));
  },

  async 'keeps keys apart whatever their text, and lists them as they are'(fleet) {
    const [a, b] = await fleet.trio();
    for (const key of ODD_KEYS) assert.ok(await a.tryAcquire(key), JSON.stringify(key));
    for (const key of ODD_KEYS) assert.equal(await b.tryAcquire(key), null);
    for (const prefix of ['', 'k', 'k*', '{', '%', 'k_', 'k\\', 'k\0', '[']) {
      const listed = new Set<string>();
      for await (const { key } of b.registry.list(prefix)) listed.add(key);
      assert.deepEqual([...listed].sort(), ODD_KEYS.filter((key) => key.startsWith(prefix)).sort());
    }
  },

  async 'keeps prefixes apart'(fleet) {
    const a = await fleet.replica();
    const b = await fleet.replica({ prefix: `${fleet.prefix}b:` });
    assert.ok(await a.tryAcquire('b:k'));
    assert.ok(await a.tryAcquire('k'));
    assert.ok(await b.tryAcquire('k'));
  },

  async 'does not let a busy process starve another'(fleet) {
    const [a, b] = await fleet.trio();
    const room = new Room();
    let done = false;
    const greedy = times(4, async () => {
      while (!done) await a.withLock('k', () => room.visit(() => sleep(1)));
    });
    for (let round = 0; round < 3; round++)
      await b.withLock('k', () => room.visit(() => sleep(1)), { wait: '3s' });
    done = true;
    await greedy;
    assert.equal(room.most, 1);
  },

  async 'lets a waiter in within a second of the release when hints are lost'(fleet) {
    const [a, b] = await fleet.trio();
    b.wire.hints = false;
    const lock = await a.acquire('k');
    const waiter = b.acquire('k');
    await fleet.waiting('k', 1);
    await lock.release();
    await takes(0, 1000, () => waiter);
  },

  async 'passes the lock on when a waiter is cancelled as its grant arrives'(fleet) {
    const [a, b, c] = await fleet.trio();
    for (let delay = 0; delay < 8; delay++) {
      const lock = await a.acquire('k');
      const controller = new AbortController();
      const cancelled = b
        .withLock('k', () => 'ran', { signal: controller.signal })
        .catch((error: unknown) => error);
      await fleet.waiting('k', 1);
      const others = [b, c].map((replica) => replica.withLock('k', () => 'ran', { wait: '5s' }));
      const released = lock.release();
      for (let turn = 0; turn < 2 ** delay - 1; turn++) await tick();
      controller.abort('cancelled');
      assert.match(String(await cancelled), /^(ran|cancelled)$/);
      assert.deepEqual(await Promise.all([released, ...others]), [undefined, 'ran', 'ran']);
    }
    await fleet.free('k');
  },

  async 'is delayed at most 2 s by dead waiters'(fleet) {
    const [a, b, c] = await fleet.trio();
    const d = await fleet.replica();
    const lock = await a.acquire('k');
    for (const dead of [b, c]) dead.acquire('k').catch(() => undefined);
    await fleet.waiting('k', 2);
    const waiter = d.acquire('k');
    await Promise.all([b.wire.crash(), c.wire.crash(), lock.release()]);
    await takes(0, 2000, () => waiter);
  },
};
