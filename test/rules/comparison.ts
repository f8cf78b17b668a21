// Runs the same operations through the Lua and through the TypeScript rules, and compares all that they say.
import fc from 'fast-check';
import { applyToDocument, kindOf } from '../../lib/stores/document/document.js';
import { IDLE_WAITER_TTL, READ, WAITER_TTL } from '../../lib/stores/protocol.js';
import { decodeReply } from '../../lib/stores/redis/codec.js';
import { OWN_DIALECT } from '../../lib/stores/redis/dialect.js';
import { encodeHint } from '../../lib/stores/rules/hint.js';

const START = Date.UTC(2100, 0) * 1000;
const SLEEP_LIMITS = [WAITER_TTL / 4, WAITER_TTL, IDLE_WAITER_TTL / 3];

// Gives a real script a clock that the test sets, and sends its hints to a list. That clock is far ahead, so Redis
// expires nothing by itself and the test does it instead. In a slot that is being migrated, Redis refuses the
// script's probe of an absent key. Half of the time the server passes for Redis 6.
const HARNESS = `
local real = redis
local seconds, micros, migrating = unpack(real.call('HMGET', 'test:clock', 'seconds', 'micros', 'migrating'))
local function after(ms) return string.format('%d', seconds * 1000 + math.floor(micros / 1000) + ms) end
local function through(run)
  return function(command, ...)
    local args = { ... }
    if command == 'TIME' then return { seconds, micros } end
    if command == 'PUBLISH' and args[2] ~= '00' then return run('RPUSH', 'test:hints', args[2]) end
    if command == 'EXISTS' and migrating == 'true' then return { err = 'non local key' } end
    if command == 'PTTL' then return run('PEXPIRETIME', args[1]) - after(0) end
    if command == 'SET' and args[#args - 1] == 'PX' then args[#args - 1], args[#args] = 'PXAT', after(args[#args]) end
    return run(command, unpack(args))
  end
end
local redis = { call = through(real.call), pcall = through(real.pcall), REDIS_VERSION_NUM = micros % 2 == 0 }
`;
const EXPIRE = `
local lasting = 0
for _, key in ipairs(redis.call('KEYS', '*diff:*')) do
  local expiry = redis.call('PEXPIRETIME', key)
  if expiry == -1 then lasting = lasting + 1 elseif expiry < tonumber(ARGV[1]) then redis.call('DEL', key) end
end
return lasting`;

/** One version of the rules, in both languages. */
export const CURRENT = { dialect: OWN_DIALECT, decodeReply, applyToDocument };

export function arbitraryBatches({ exclusiveOnly = false, batch = {} } = {}) {
  const key = fc.constantFrom('a', 'a', 'a', 'a', 'b{');
  const id = fc.constantFrom('p.1', 'p.2', 'q.1', 'q.2', 'r.1');
  const permits = exclusiveOnly ? fc.constant(1) : fc.constantFrom(1, 1, 1, 2, 3, READ, READ);
  const lease = fc.constantFrom(10, 500, 3000, 60_000, 60_000);
  const label = fc.constantFrom('["h",1,"A.b"]', '["h é",2,"C d/\\" 1 1 1 \\"label\\":"]');
  /** Added to the token that the id was last granted. */
  const token = fc.constantFrom(0, 0, 0, 3, 50_000);
  const rarely = fc.constantFrom(false, false, false, true);
  const askedAt = fc.constantFrom(undefined, 0, 1_798_904_412_345);
  const step = (weight, type, fields = {}) => ({
    weight,
    arbitrary: fc.record({ type: fc.constant(type), key, ...fields }),
  });
  const request = { id, permits, lease, label, callers: fc.constantFrom(0, 1, 1, 1, 2) };
  const keep = fc.constantFrom(0, 0, 0, 700, 9000);
  const bar = fc.constantFrom(0, 0, 0, 0, 0, 0, 900);
  const value = fc.constantFrom('{"a":1}', '"b\\n" \n\t');
  const operation = fc.oneof(
    step(14, 'acquire', { ...request, askedAt, idle: fc.boolean(), returning: rarely }),
    step(3, 'acquire', { ...request, resume: id }),
    step(5, 'renew', { id, permits, token, label, lease: fc.constantFrom(0, 500), restore: rarely }),
    step(7, 'release', { id, token, keep, bar, handOff: fc.boolean() }),
    step(1, 'revoke', { id }),
    step(2, 'inspect'),
    step(2, 'advance', { version: fc.nat(3), value, ttl: fc.constantFrom(400, 60_000) }),
  );
  const pauses = [0, 0.001, 0.3, 9, 11, 11, 400, 500, WAITER_TTL, 1600, IDLE_WAITER_TTL / 3];
  return fc.array(
    fc.record({
      pause: fc.constantFrom(...pauses.map((ms) => ms * 1000)),
      migrating: fc.boolean(),
      floorAhead: fc.constantFrom(...Array(8).fill(-1e9), 0, 200_000),
      operations: fc.array(operation, { minLength: 1, maxLength: 4 }),
      ...batch,
    }),
    { maxLength: 40, size: 'max' },
  );
}

export function checkAll(batches: fc.Arbitrary<unknown>, run: (batches) => Promise<void>, runs: number) {
  return fc.assert(fc.asyncProperty(batches, run), {
    seed: Number(process.env.SEED ?? 20270102),
    numRuns: Number(process.env.RUNS ?? runs),
  });
}

const hashes = new Map<string, string>();

/** Each batch may name its `rules`. */
export async function compare(client, batches) {
  await client.flushall();
  const documents = new Map();
  const granted = {};
  const written = new Set();
  let clock = START;

  for (const { pause, floorAhead, migrating, withoutTtl, rules = CURRENT, operations: planned } of batches) {
    const { dialect, mode = { clustered: migrating, withoutTtl, grantsInHints: true } } = rules;
    const names = dialect.names('', 'diff:');
    const script = HARNESS + dialect.script.replace(/^#!.*/, '');
    if (!hashes.has(script)) hashes.set(script, await client.script('LOAD', script));
    clock += pause;
    const now = Math.floor(clock / 1000);

    // The script takes one floor for the whole batch.
    const operations = planned.map((each) => ({
      ...each,
      token: (granted[each.key + each.id] ?? 0) + (each.token ?? 0),
      // Only the script starts a record's time anew on a replay, so the same value comes only with the same deadline.
      value: `${now + each.ttl}${each.value}`,
    }));
    const tokens = operations.map(({ type, token }) => (type === 'release' ? token : 0));
    for (const each of operations) each.floor = Math.max(clock + floorAhead, ...tokens);
    const [, lasting, raw, heard] = await Promise.all([
      client.hset('test:clock', { seconds: Math.floor(clock / 1e6), micros: clock % 1e6, migrating }),
      client.eval(EXPIRE, 0, now),
      client.call('evalsha', dialect.encode(hashes.get(script), operations, names, mode)),
      client.lpop('test:hints', 10_000),
    ]);
    if (!written.has(true)) expect(lasting).toBe(0);
    written.add(Boolean(withoutTtl));

    const hints = [];
    operations.forEach((each, index) => {
      const kind = kindOf(each);
      const name = names.name(kind, each.key);
      const before = documents.get(name);
      const outcome = rules.applyToDocument(
        kind,
        before?.expiresAt > now ? before.text : undefined,
        [each],
        clock,
      );
      documents.set(name, outcome.document);
      const [expected, actual] = [outcome.replies[0], rules.decodeReply(each, raw[index])];
      hints.push(...outcome.hints.map((hint) => encodeHint(hint, name)));
      for (const { id = each.id, token } of [actual, ...outcome.hints])
        if (token) granted[each.key + id] = token;

      // Each may wake a waiter early, in its own way, but neither after a holder has expired.
      const bothAtLimit = SLEEP_LIMITS.includes(actual.retryIn) && SLEEP_LIMITS.includes(expected.retryIn);
      if (actual.retryIn > 0 && expected.retryIn > 0 && !bothAtLimit) {
        const { holders = [], bars = [] } = JSON.parse(outcome.document?.text ?? '{}');
        const expiries = bars.some(([id]) => id === each.id) ? [] : holders.map(([, { expires }]) => expires);
        expect(Math.max(actual.retryIn, expected.retryIn)).toBeLessThanOrEqual(
          Math.min(...expiries) - now + 1,
        );
        actual.retryIn = expected.retryIn;
      }
      for (const reply of [actual, expected]) reply.holders?.sort((x, y) => x.id.localeCompare(y.id));
      // A reader that knows only records with a TTL gets the deadline too, as white space after the JSON.
      if (rules !== CURRENT && kind === 'record')
        for (const reply of [actual, expected]) reply.value = reply.value.trimEnd();
      expect(actual).toEqual(expected);
    });
    // A roll call has no order.
    expect((heard ?? []).sort()).toEqual(hints.sort());
  }
}
