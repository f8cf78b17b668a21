import type { Redis } from 'ioredis';
import { now } from '../support/clock.js';
import { explain, isWithheld } from '../stores/redis/failures.js';
import { KeyNames } from '../stores/redis/key-names.js';
import { ServerFacts } from '../stores/redis/server-facts.js';

/** `fail`: locks do not work or are not safe. `warn`: they work, with a risk, or it could not be checked. */
export interface Verdict {
  status: 'ok' | 'warn' | 'fail';
  detail: string;
}

const PINGS = 15;
/** Each lock call makes two round trips. In milliseconds. */
const SLOW_ROUND_TRIP = 10;

const ok = (detail: string): Verdict => ({ status: 'ok', detail });
const warn = (detail: string): Verdict => ({ status: 'warn', detail });
const fail = (detail: string): Verdict => ({ status: 'fail', detail });

/** Examines one primary, and judges it as the store does. It writes nothing. */
export async function examine(client: Redis, worksWithoutTtl: boolean): Promise<Record<string, Verdict>> {
  const roundTrips = await latency(client);
  const facts = await ServerFacts.read(client);
  if (!facts) {
    const unknown = warn('unknown, since the server does not allow INFO');
    return {
      version: unknown,
      latency: roundTrips,
      eviction: unknown,
      replicas: unknown,
      persistence: unknown,
    };
  }
  return {
    version: version(facts),
    latency: roundTrips,
    eviction: eviction(facts, worksWithoutTtl),
    replicas: await replicas(facts, client),
    persistence: persistence(facts),
  };
}

async function latency(client: Redis): Promise<Verdict> {
  const times: number[] = [];
  while (times.length < PINGS) {
    const sentAt = now();
    // A refusal has made the round trip too.
    await client.ping().catch((error: Error) => error.message.startsWith('NOPERM') || Promise.reject(error));
    times.push(now() - sentAt);
  }
  const median = times.sort((a, b) => a - b)[PINGS >> 1] as number;
  const detail = `median ${median.toFixed(1)} ms, worst ${Math.max(...times).toFixed(1)} ms, from here`;
  return median > SLOW_ROUND_TRIP ? warn(`${detail}; a lock call takes two round trips`) : ok(detail);
}

function version(facts: ServerFacts): Verdict {
  const { unfitness } = facts;
  return unfitness ? fail(unfitness.message) : ok(facts.field('redis_version') ?? 'unknown');
}

function eviction(facts: ServerFacts, worksWithoutTtl: boolean): Verdict {
  const { policy } = facts;
  const risk = facts.evictionRisk(worksWithoutTtl);
  if (risk) return fail(risk.message);
  if (policy === undefined) return warn('unknown, since INFO does not give it');
  if (facts.eviction === 'with-ttl')
    return ok(`${policy}; locks are stored without a TTL, so it cannot evict them`);
  return policy === 'noeviction' || (policy.startsWith('volatile-') && worksWithoutTtl)
    ? ok(policy)
    : warn(`${policy} will be refused once maxmemory is set. Set maxmemory-policy to noeviction`);
}

async function replicas({ replicas: { length } }: ServerFacts, client: Redis): Promise<Verdict> {
  if (await client.wait(0, 1).then(() => false, isWithheld)) {
    return warn('the server does not allow WAIT, so a failover can lose a lock');
  }
  return length === 0
    ? warn('none: no lock can be taken while this server is down')
    : ok(`${length} connected`);
}

function persistence(facts: ServerFacts): Verdict {
  if (facts.field('aof_enabled') !== '1') {
    return warn(
      'no append-only file: a restart loses hand-offs, RunOnce marks and the locks of paused holders. ' +
        'Set appendonly to yes and appendfsync to always',
    );
  }
  const failed = facts.field('aof_last_write_status') === 'err';
  return failed ? fail('the append-only file cannot be written') : ok('append-only file');
}

const KEY = '<key>';
const CHANNEL = '<channel>';

/** What the store sends, with arguments enough for the server to find the keys and channels in each. */
export const COMMANDS = {
  needed: [
    ...['GET', 'MGET', 'EXISTS', 'DEL', 'TYPE', 'PEXPIRETIME'].map((name) => [name, KEY]),
    ...['SET', 'HGET', 'HDEL', 'PEXPIREAT'].map((name) => [name, KEY, '0']),
    ...['EVAL', 'EVALSHA'].map((name) => [name, '', '1', KEY]),
    ['HSET', KEY, '', ''],
    ['TIME'],
  ],
  optional: {
    'waiters have to poll': [
      ['PUBLISH', CHANNEL, ''],
      ['SUBSCRIBE', CHANNEL],
    ],
    'list and jobs do not work': [['SCAN', '0']],
    'inspecting a lock with thousands of holders blocks the server': [['HSCAN', KEY, '0']],
    'under a volatile policy, a lock that once had a TTL can be evicted, and sweeping costs more': [
      ['PERSIST', KEY],
      ['PTTL', KEY],
    ],
    'replicas cannot confirm a lock': [['WAIT', '0', '0']],
  },
};

/** Gives the names of the commands in ARGV[1] that this user may not run. Some servers lack a command. Redis 6 cannot tell. */
const DENIED = `if not redis.acl_check_cmd then return false end
local denied = {}
for _, command in ipairs(cjson.decode(ARGV[1])) do
  local known, allowed = pcall(redis.acl_check_cmd, unpack(command))
  if not (known and allowed) then denied[#denied + 1] = command[1] end
end
return denied`;

/** Whether the user may do all that the Redis store does under `prefix`. */
export async function rights(client: Redis, prefix: string): Promise<Verdict> {
  const names = new KeyNames(prefix);
  const key = names.name('lock', 'doctor');
  const samples: Partial<Record<string, string>> = { [KEY]: key, [CHANNEL]: `${names.channelPrefix}doctor` };
  const denied = async (commands: string[][]): Promise<string | undefined> => {
    const filled = commands.map((command) => command.map((word) => samples[word] ?? word));
    const argument = JSON.stringify(filled);
    // Some proxies refuse a script that has no key, while a Cluster node refuses a key of another node.
    const reply = await client.eval(DENIED, 0, argument).catch(() => client.eval(DENIED, 1, key, argument));
    return (reply as string[] | null)?.join(', ');
  };
  try {
    const needed = await denied(COMMANDS.needed);
    if (needed === undefined) return warn('unknown, since Redis 6 cannot be asked');
    if (needed) return fail(`denied under this prefix: ${needed}`);
    const losses: string[] = [];
    for (const [consequence, commands] of Object.entries(COMMANDS.optional)) {
      const optional = await denied(commands);
      if (optional) losses.push(`without ${optional}, ${consequence}`);
    }
    return losses.length > 0 ? warn(losses.join('; ')) : ok('every command, key and channel is allowed');
  } catch (error) {
    return fail(`scripts do not run: ${explain(error).message}`);
  }
}
