import type { Redis } from 'ioredis';
import type { Operation, Replies } from '../../lib/stores/operations.js';
import { decodeReply, encodeBatch } from '../../lib/stores/redis/codec.js';
import { followUp } from '../../lib/stores/redis/follow-up.js';
import { KeyNames } from '../../lib/stores/redis/key-names.js';
import { BATCH } from '../../lib/stores/redis/lua.generated.js';

export type AnyReply = Partial<{ granted: boolean; token: number; retryIn: number } & Replies['inspect']>;

const names = new KeyNames('lock:');

/** Gives a function that runs one batch through the script, with no engine or connection around it. */
export async function scriptRunner(client: Redis, { withoutTtl = false, script = BATCH } = {}) {
  const hash = (await client.script('LOAD', script)) as string;
  const mode = { clustered: false, withoutTtl, grantsInHints: true };
  return async (operations: object[]) => {
    const batch = operations as Operation[];
    let replies = (await client.call('evalsha', encodeBatch(hash, batch, names, mode))) as unknown[];
    if (replies.length > batch.length) replies = await Promise.all(followUp(client, replies));
    return batch.map((operation, index) => decodeReply(operation, replies[index]) as AnyReply);
  };
}

export const acquire = (key: string, id: string, fields = {}) => ({
  type: 'acquire',
  key,
  id,
  permits: 1,
  lease: 60_000,
  callers: 1,
  floor: 0,
  label: '["host",1,"A.b"]',
  ...fields,
});
export const release = (key: string, id: string, fields = {}) => ({
  type: 'release',
  key,
  id,
  token: 0,
  keep: 0,
  bar: 0,
  ...fields,
});
export const renew = (key: string, id: string, token: number, fields = {}) => ({
  ...acquire(key, id),
  type: 'renew',
  token,
  restore: false,
  ...fields,
});
export const advance = (key: string, ttl: number) => ({ type: 'advance', key, version: 1, value: '{}', ttl });

export const times = <T>(length: number, make: (index: number) => T) =>
  Array.from({ length }, (_, index) => make(index));

/** How many commands the server has run, those of scripts included. */
export async function commandCount(client: Redis) {
  return Number(/total_commands_processed:(\d+)/.exec(await client.info('stats'))[1]);
}
