import fc from 'fast-check';
import { READ, WAITER_TTL } from '../../lib/stores/protocol.js';
import { decodeReply, encodeBatch } from '../../lib/stores/redis/codec.js';
import { KeyNames } from '../../lib/stores/redis/key-names.js';
import { BATCH } from '../../lib/stores/redis/lua.generated.js';
import { LockState } from '../../lib/stores/rules/lock-state.js';
import { transition } from '../../lib/stores/rules/transition.js';
import { useRedis } from '../support/redis-server.js';

const redis = useRedis();
const names = new KeyNames('diff:');
const KEYS = ['a', 'b{'];

// The real script on a clock that the test sets, with its hints sent to a list. That clock is far ahead, so
// Redis expires nothing by itself and the test does it instead.
const SCRIPT = BATCH.replace("call('TIME')", "call('HMGET', 'clock', 'seconds', 'micros')").replace(
  "redis.pcall('PUBLISH', channelPrefix .. clientOf(id),",
  "call('RPUSH', 'hints',",
);
// As in a Cluster slot that is being migrated, where Redis refuses the script's probe of an absent key.
const MIGRATING = SCRIPT.replace("redis.pcall('EXISTS', lock.key .. '?')", "redis.pcall('EXISTS')");
const START = Date.UTC(2100, 0) * 1000;

const key = fc.constantFrom('a', 'a', 'a', 'b{');
const id = fc.constantFrom('p.1', 'p.2', 'q.1', 'q.2', 'r.1');
const permits = fc.constantFrom(1, 1, 2, 3, READ, READ);
const lease = fc.constantFrom(10, 500, 3000);
const label = fc.constantFrom('["h",1,"A.b"]', '["h é",2,"C d/\\""]');
/** Added to the token that the id was last granted. */
const token = fc.constantFrom(0, 0, 0, 3, 50_000);
const step = (type, fields = {}) => fc.record({ type: fc.constant(type), key, ...fields });
const operation = fc.oneof(
  { weight: 6, arbitrary: step('acquire', { id, permits, lease, label, callers: fc.nat(2) }) },
  {
    weight: 3,
    arbitrary: step('renew', {
      id,
      permits,
      token,
      label,
      lease: fc.constantFrom(0, 500),
      restore: fc.boolean(),
    }),
  },
  {
    weight: 4,
    arbitrary: step('release', {
      id,
      token,
      keep: fc.constantFrom(0, 0, 0, 700),
      bar: fc.constantFrom(0, 0, 0, 0, 900),
    }),
  },
  step('revoke', { id }),
  step('inspect'),
);
const batch = fc.record({
  pause: fc.constantFrom(0, 1, 300, 9000, 11_000, 400_000, 500_000, WAITER_TTL * 1000, 1_600_000),
  migrating: fc.boolean(),
  floorAhead: fc.constantFrom(...Array(8).fill(-1e9), 0, 200_000),
  operations: fc.array(operation, { minLength: 1, maxLength: 4 }),
});

/** Runs the same batches through the Lua and through the TypeScript transition, and compares all they say. */
async function compare(batches) {
  const { client } = redis();
  const [plainSha, migratingSha] = [
    await client.script('LOAD', SCRIPT),
    await client.script('LOAD', MIGRATING),
  ];
  expect(migratingSha).not.toBe(plainSha);
  await client.flushall();
  const states = Object.fromEntries(KEYS.map((each) => [each, new LockState()]));
  const granted = {};
  let clock = START;

  for (const { pause, floorAhead, migrating, operations: planned } of batches) {
    clock += pause;
    const now = Math.floor(clock / 1000);
    await client.hset('clock', { seconds: Math.floor(clock / 1e6), micros: clock % 1e6 });
    for (const each of KEYS) {
      const expiry = await client.pexpiretime(names.name('lock', each));
      expect(expiry).not.toBe(-1);
      if (expiry < now) await client.del(names.name('lock', each));
    }

    const operations = planned.map((each) => ({
      ...each,
      floor: clock + floorAhead,
      token: (granted[each.key + each.id] ?? 0) + (each.token ?? 0),
    }));
    // The script takes one floor for the whole batch.
    const floor = Math.max(...operations.map((each) => (each.type === 'release' ? each.token : each.floor)));
    for (const each of operations) each.floor = floor;
    const raw = await client.call(
      'evalsha',
      migrating
        ? [...encodeBatch(migratingSha, operations, names), 'cluster']
        : encodeBatch(plainSha, operations, names),
    );
    const hints = [];
    operations.forEach((each, index) => {
      const state = states[each.key];
      const expected = transition(state, each, clock);
      const actual = decodeReply(each, raw[index]);
      hints.push(...expected.hints.map((hint) => `${hint.type} ${hint.id} ${names.name('lock', each.key)}`));
      if (actual.granted) granted[each.key + each.id] = actual.token;
      // Each may wake a waiter early, in its own way, but neither after a holder has expired.
      if (actual.retryIn > 0 && expected.reply.retryIn > 0) {
        const expiries = state.bars.has(each.id)
          ? []
          : [...state.holders.values()].map(({ expires }) => expires);
        expect(Math.max(actual.retryIn, expected.reply.retryIn)).toBeLessThanOrEqual(
          Math.min(...expiries) - now + 1,
        );
        actual.retryIn = expected.reply.retryIn;
      }
      for (const reply of [actual, expected.reply]) reply.holders?.sort((x, y) => x.id.localeCompare(y.id));
      expect(actual).toEqual(expected.reply);
      // Stores that keep the state as JSON, and forget it when they may, must come to the same replies.
      states[each.key] = LockState.fromDocument(JSON.parse(JSON.stringify(state.toDocument())));
      if (state.isBlank(clock)) states[each.key] = new LockState();
    });
    expect((await client.lpop('hints', 1000)) ?? []).toEqual(hints);
  }
}

it('gives the same replies and hints in Lua and in TypeScript', async () => {
  await fc.assert(fc.asyncProperty(fc.array(batch, { maxLength: 40, size: 'max' }), compare), {
    seed: Number(process.env.SEED ?? 20270102),
    numRuns: Number(process.env.RUNS ?? 300),
  });
}, 300_000);

it('spreads the work on a long queue over several operations in the same way', async () => {
  const acquire = (id, permits) => ({
    type: 'acquire',
    key: 'a',
    id,
    permits,
    lease: 60_000,
    callers: 1,
    label: '',
  });
  const crowd = (client) => Array.from({ length: 700 }, (_, index) => acquire(`${client}.${index}`, READ));
  const at = (pause, operations) => ({ pause, floorAhead: -1e9, operations });
  await compare([
    at(0, [acquire('p.1', 1), ...crowd('dead')]),
    at(1_000_000, crowd('live')),
    at(1_000_000, [{ type: 'release', key: 'a', id: 'p.1', keep: 0, bar: 0 }]),
    ...Array.from({ length: 24 }, () => at(1, [acquire('live.699', READ), { type: 'inspect', key: 'a' }])),
  ]);
});
