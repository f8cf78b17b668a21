import type { Operation, Reply } from '../operations.js';
import { StoreError } from '../store.js';
import type { KeyNames } from './key-names.js';

type HolderRow = [id: string, permits: number, token: number, age: number, remaining: number, label: string];

/** The arguments of `batch.lua` as EVAL takes them: the script, the number of keys, the keys and the rest. */
export function encodeBatch(script: string, operations: readonly Operation[], names: KeyNames): string[] {
  const args = [script, String(operations.length)];
  let floor = 0;
  for (const { type, key } of operations) args.push(names.name(type === 'advance' ? 'record' : 'lock', key));
  for (const operation of operations) {
    args.push(encode(operation));
    if (operation.type === 'acquire' && operation.floor > floor) floor = operation.floor;
  }
  args.push(String(floor), names.channelPrefix);
  return args;
}

function encode(op: Operation): string {
  switch (op.type) {
    case 'acquire':
      return `a ${op.lease} ${op.callers} ${op.id} ${op.permits} ${op.label}`;
    case 'renew':
      return `n ${op.id} ${op.permits} ${op.lease} ${op.token} ${op.restore ? 1 : 0} ${op.label}`;
    case 'release':
      return `r ${op.id} ${op.token} ${op.keep} ${op.bar}`;
    case 'revoke':
      return `v ${op.id}`;
    case 'inspect':
      return 'i';
    case 'advance':
      return `j ${op.version} ${op.ttl} ${op.value}`;
  }
}

export function decodeReply({ type }: Operation, raw: unknown): Reply | Error {
  if (typeof raw === 'string') return new StoreError(raw, { untouched: true, permanent: true });
  switch (type) {
    case 'acquire':
      return (raw as number) > 0
        ? { granted: true, token: raw as number }
        : { granted: false, retryIn: Math.abs(raw as number) };
    case 'renew':
    case 'release':
      return raw as number;
    case 'revoke':
      return raw === 1;
    case 'inspect': {
      const [waiting, ...rows] = raw as [number, ...HolderRow[]];
      const holders = rows.map(([id, permits, token, age, remaining, label]) => {
        return { id, permits, token, age, remaining, label };
      });
      return { holders, waiting };
    }
    case 'advance': {
      const [version, value, now] = raw as [number, string, number];
      return { version, value, now };
    }
  }
}
