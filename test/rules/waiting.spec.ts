import type { Acquire, LockOperation } from '../../lib/stores/operations.js';
import { IDLE_WAITER_TTL, READ, WAITER_TTL } from '../../lib/stores/protocol.js';
import { deliverHint, encodeHint, type Hint, parseHint } from '../../lib/stores/rules/hint.js';
import { LockState } from '../../lib/stores/rules/lock-state.js';
import { transition } from '../../lib/stores/rules/transition.js';
import type { AnyReply } from './script-runner.js';

/** One key, on a clock that the test moves. differential.spec.ts holds the Lua to the same behaviour. */
class Key {
  readonly state = new LockState();
  now = 1_000_000;

  apply(operation: object) {
    const { reply, hints } = transition(
      this.state,
      { key: 'k', ...operation } as LockOperation,
      this.now * 1000,
    );
    return { reply: reply as AnyReply, hints };
  }

  acquire(id: string, fields: Partial<Acquire> = {}) {
    return this.apply({
      type: 'acquire',
      id,
      permits: 1,
      lease: 60_000,
      callers: 1,
      floor: 0,
      label: id,
      ...fields,
    });
  }

  release(id: string, fields = {}) {
    return this.apply({ type: 'release', id, token: 0, keep: 0, bar: 0, ...fields });
  }

  get holders() {
    return this.apply({ type: 'inspect' }).reply.holders;
  }
}

let key: Key;
let firstToken: number;
beforeEach(() => {
  key = new Key();
  firstToken = key.acquire('holder.1').reply.token;
});

describe('a grant in a hint', () => {
  it("has a token above the waiter's floor, and lasts as long as its place would have", () => {
    const floor = firstToken + 5_000_000;
    key.acquire('w.1', { askedAt: 7, floor });
    key.now += 500;
    expect(key.release('holder.1').hints).toEqual([
      { type: 'granted', id: 'w.1', token: floor + 1, askedAt: 7 },
    ]);
    expect(key.holders).toMatchObject([{ id: 'w.1', label: 'w.1', remaining: WAITER_TTL - 500 }]);
    expect(key.acquire('w.1').reply).toEqual({ granted: true, token: floor + 1 });
    expect(key.holders).toMatchObject([{ remaining: 60_000 }]);
  });

  it('never lasts longer than the lease', () => {
    key.acquire('w.1', { askedAt: 7, lease: 100 });
    key.release('holder.1');
    expect(key.holders).toMatchObject([{ remaining: 100 }]);
  });

  it('reaches the listener as a wake where a hint is no proof', () => {
    const hint: Hint = { type: 'granted', id: 'w.1', token: firstToken, askedAt: 7 };
    expect(parseHint(encodeHint(hint, 'a 1 2\nb'))).toEqual({ hint, name: 'a 1 2\nb' });
    const listener = { wake: jest.fn(), granted: jest.fn(), revoked: jest.fn(), resumed() {}, reset() {} };
    deliverHint(listener, 'unproven', hint, false);
    deliverHint(listener, 'proven', hint, true);
    expect(listener.wake.mock.calls).toEqual([['unproven', 'w.1']]);
    expect(listener.granted.mock.calls).toEqual([['proven', 'w.1', firstToken, 7]]);
  });
});

describe('an idle waiter', () => {
  const idle = { idle: true };
  const rollCallOf = (client: string) => ({ type: 'wake', id: `${client}.0` });

  it('sleeps long, and changes nothing until half of its pulse is gone', () => {
    expect(key.acquire('w.1', { ...idle, askedAt: 1 }).reply.retryIn).toBe(IDLE_WAITER_TTL / 3);
    const stored = JSON.stringify(key.state.toDocument());
    key.now += IDLE_WAITER_TTL / 3;
    key.acquire('w.1', { ...idle, askedAt: 2 });
    expect(JSON.stringify(key.state.toDocument())).toBe(stored);
    key.now += IDLE_WAITER_TTL / 3;
    key.acquire('w.1', { ...idle, askedAt: 3 });
    expect(key.state.pulses.get('w')).toBe(key.now + IDLE_WAITER_TTL);
  });

  it("does not sleep past the holder's lease", () => {
    key.now += 59_000;
    expect(key.acquire('w.1', idle).reply.retryIn).toBe(1001);
  });

  it('delays the others by WAITER_TTL in all, however many have died', () => {
    for (const client of 'abcde') key.acquire(`${client}.1`, { ...idle, askedAt: 1 });
    key.acquire('live.1', idle);
    expect(key.release('holder.1').hints).toContainEqual(rollCallOf('live'));
    key.now += WAITER_TTL / 2;
    key.acquire('live.1');
    key.now += WAITER_TTL / 2 + 1;
    expect(key.acquire('live.1').reply.granted).toBe(true);
  });

  it('must answer for its place when only the queue keeps a reader out', () => {
    key.release('holder.1');
    key.acquire('reader.1', { permits: READ });
    key.acquire('writer.1', idle);
    const { reply, hints } = key.acquire('reader.2', { ...idle, permits: READ });
    expect([reply.retryIn, hints]).toEqual([WAITER_TTL / 4, [rollCallOf('writer')]]);
    key.now += WAITER_TTL + 1;
    expect(key.acquire('reader.2', { permits: READ }).reply.granted).toBe(true);
  });

  it('is woken when a downgrade or a resume changes what it waits for', () => {
    key.acquire('w.1', idle);
    const renew = { type: 'renew', id: 'holder.1', permits: READ, lease: 0, token: firstToken, label: '' };
    expect(key.apply(renew).hints).toEqual([rollCallOf('w')]);
    key.release('holder.1', { keep: 60_000, handOff: true, token: firstToken });
    key.acquire('w.1', idle);
    expect(key.acquire('next.1', { resume: 'holder.1', lease: 100 }).hints).toEqual([rollCallOf('w')]);
  });
});

it('puts a returning request first only if it has lost its place', () => {
  key.acquire('a.1');
  key.acquire('b.1');
  key.acquire('b.1', { returning: true });
  key.acquire('c.1', { returning: true });
  expect([...key.state.queue.keys()]).toEqual(['c.1', 'a.1', 'b.1']);
});

describe('a hand-off', () => {
  const resume = (id: string) => key.acquire(id, { resume: 'holder.1' }).reply;

  it('is resumed once, ahead of the queue and with a larger token', () => {
    key.acquire('w.1');
    key.release('holder.1', { keep: 5000, handOff: true, token: firstToken + 9 });
    expect(key.holders).toMatchObject([{ handedOff: true, remaining: 5000 }]);
    const granted = { granted: true, token: firstToken + 10 };
    expect([resume('a.1'), resume('a.1'), resume('b.1').granted]).toEqual([granted, granted, false]);
    expect([...key.state.queue.keys()]).toEqual(['w.1']);
  });

  it.each<[string, () => unknown]>([
    [
      'a stray acquire has made anew',
      () => key.release('holder.1', { keep: 5000, handOff: true, token: firstToken - 1 }),
    ],
    ['is still in use', () => undefined],
    ['is only kept for its minHold', () => key.release('holder.1', { keep: 5000 })],
    [
      'has expired',
      () => [key.release('holder.1', { keep: 5000, handOff: true, token: firstToken }), (key.now += 5001)],
    ],
  ])('cannot be resumed from a grant that %s', (_, arrange) => {
    arrange();
    expect(resume('a.1').granted).toBe(false);
    expect(key.state.queue.size).toBe(0);
  });
});
