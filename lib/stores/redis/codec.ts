import type { Acquire, Operation, Reply } from '../operations.js';
import { type Hint, parseHint } from '../rules/hint.js';
import { StoreError } from '../store.js';
import type { KeyNames } from './key-names.js';

type HolderRow = [id: string, permits: number, token: number, age: number, remaining: number, label: string];

/** The arguments of `batch.lua` as EVAL takes them: the script, the number of keys, the keys and the rest. */
export function encodeBatch(script: string, operations: readonly Operation[], names: KeyNames): string[] {
  const args = [script, String(operations.length)];
  let kinds = '';
  let fields = '';
  let floor = 0;
  let lastAcquire: Acquire | undefined;
  for (const op of operations) {
    args.push(names.name(op.type === 'advance' ? 'record' : 'lock', op.key));
    if (kinds !== '') fields += ',';
    switch (op.type) {
      case 'acquire': {
        const alike = lastAcquire && areAlike(op, lastAcquire);
        kinds += alike ? 'A' : 'a';
        fields += alike
          ? quote(op.id)
          : JSON.stringify(`${op.id} ${op.lease} ${op.callers} ${op.permits} ${op.label}`);
        floor = Math.max(floor, op.floor);
        lastAcquire = op;
        break;
      }
      case 'renew':
        kinds += 'n';
        fields += JSON.stringify(
          `${op.id} ${op.token} ${op.permits} ${op.lease} ${op.restore ? 1 : 0} ${op.label}`,
        );
        break;
      case 'release': {
        const plain = op.keep === 0 && op.bar === 0;
        kinds += plain ? 'R' : 'r';
        fields += quote(plain ? `${op.id} ${op.token} ` : `${op.id} ${op.token} ${op.keep} ${op.bar}`);
        floor = Math.max(floor, op.token);
        break;
      }
      case 'revoke':
        kinds += 'v';
        fields += JSON.stringify(op.id);
        break;
      case 'inspect':
        kinds += 'i';
        fields += quote('');
        break;
      case 'advance':
        kinds += 'j';
        fields += JSON.stringify(`${op.version} ${op.ttl} ${op.value}`);
    }
  }
  args.push(kinds, `[${fields}]`, String(floor), names.channelPrefix);
  return args;
}

/** JSON for text that has nothing to escape: numbers, and the ids that this process makes. */
function quote(plain: string): string {
  return `"${plain}"`;
}

function areAlike(a: Acquire, b: Acquire): boolean {
  return a.lease === b.lease && a.callers === b.callers && a.permits === b.permits && a.label === b.label;
}

export function decodeReply(operation: Operation, raw: unknown): Reply | Error {
  if (typeof raw === 'string') return new StoreError(raw, { untouched: true, permanent: true });
  switch (operation.type) {
    case 'acquire':
      return (raw as number) > 0
        ? { granted: true, token: raw as number }
        : { granted: false, retryIn: Math.abs(raw as number) };
    case 'renew':
      return raw as number;
    case 'release':
      return raw === 1 ? operation.token : (raw as number);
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

/** Gives nothing for a message that is not a hint about one of these locks. */
export function decodeHint(message: string, names: KeyNames): { key: string; hint: Hint } | undefined {
  const parsed = parseHint(message);
  const key = parsed && names.key('lock', parsed.name);
  return parsed && key !== undefined ? { key, hint: parsed.hint } : undefined;
}
