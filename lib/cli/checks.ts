import type { Redis } from 'ioredis';
import { now } from '../support/clock.js';
import { toError } from '../errors.js';
import { KeyNames } from '../stores/redis/key-names.js';

/** `fail`: locks do not work or are not safe. `warn`: they work, with a risk, or it could not be checked. */
export interface Verdict {
  status: 'ok' | 'warn' | 'fail';
  detail: string;
}

type Info = Partial<Record<string, string>>;

const PINGS = 15;
/** Each lock call makes two round trips. In milliseconds. */
const SLOW_ROUND_TRIP = 10;

const ok = (detail: string): Verdict => ({ status: 'ok', detail });
const warn = (detail: string): Verdict => ({ status: 'warn', detail });
const fail = (detail: string): Verdict => ({ status: 'fail', detail });

/** Examines one primary. It writes nothing. */
export async function examine(client: Redis): Promise<Record<string, Verdict>> {
  const roundTrips = await latency(client);
  const info = await client.info().then(parseInfo, toError);
  const from = (check: (info: Info) => Verdict): Verdict =>
    info instanceof Error ? warn(`unknown, since INFO failed: ${info.message}`) : check(info);
  return {
    version: from(version),
    latency: roundTrips,
    eviction: from(eviction),
    replicas: from(replicas),
    persistence: from(persistence),
  };
}

function parseInfo(text: string): Info {
  return Object.fromEntries(text.split('\r\n').map((line) => line.split(':', 2))) as Info;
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

function version({ redis_version: number = 'unknown' }: Info): Verdict {
  return parseInt(number) < 7 ? fail(`${number}; locks need Redis 7 or later`) : ok(number);
}

function eviction({ maxmemory, maxmemory_policy: policy }: Info): Verdict {
  if (policy === undefined) return warn('unknown, since INFO does not give it');
  if (policy === 'noeviction') return ok(policy);
  const advice = 'Set maxmemory-policy to noeviction';
  return maxmemory === '0'
    ? warn(`${policy} would evict held locks once maxmemory is set. ${advice}`)
    : fail(`${policy} can evict a held lock and let a second holder in. ${advice}`);
}

function replicas({ role, connected_slaves: count = '0' }: Info): Verdict {
  if (role === 'slave') return fail('this server is a replica. Name the primary');
  return count === '0'
    ? warn('none: no lock can be taken while this server is down')
    : ok(`${count} connected`);
}

function persistence({ aof_enabled: appendOnly, aof_last_write_status: lastWrite }: Info): Verdict {
  if (appendOnly !== '1')
    return warn('no append-only file: a restart loses held locks. Set appendonly to yes');
  return lastWrite === 'err' ? fail('the append-only file cannot be written') : ok('append-only file');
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
    'replicas cannot confirm a lock': [['WAIT', '0', '0']],
  },
};

/** Gives the names of the commands in ARGV[1] that this user may not run. Some servers lack a command. */
const DENIED = `#!lua flags=no-writes
local denied = {}
for _, command in ipairs(cjson.decode(ARGV[1])) do
  local known, allowed = pcall(redis.acl_check_cmd, unpack(command))
  if not (known and allowed) then denied[#denied + 1] = command[1] end
end
return denied`;

/** Whether the user may do all that the Redis store does under `prefix`. */
export async function rights(client: Redis, prefix: string): Promise<Verdict> {
  const names = new KeyNames(prefix);
  const samples: Info = { [KEY]: names.name('lock', 'doctor'), [CHANNEL]: `${names.channelPrefix}doctor` };
  const denied = async (commands: string[][]): Promise<string> => {
    const filled = commands.map((command) => command.map((word) => samples[word] ?? word));
    return ((await client.eval(DENIED, 0, JSON.stringify(filled))) as string[]).join(', ');
  };
  try {
    const needed = await denied(COMMANDS.needed);
    if (needed) return fail(`denied under this prefix: ${needed}`);
    const losses: string[] = [];
    for (const [consequence, commands] of Object.entries(COMMANDS.optional)) {
      const optional = await denied(commands);
      if (optional) losses.push(`without ${optional}, ${consequence}`);
    }
    return losses.length > 0 ? warn(losses.join('; ')) : ok('every command, key and channel is allowed');
  } catch (error) {
    return fail(`scripts do not run: ${toError(error).message}`);
  }
}
