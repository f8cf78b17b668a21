import type { Acquire, Operation, Replies, Reply } from '../operations.js';
import { type Hint, parseHint } from '../rules/hint.js';
import { describeHolder, type Holder } from '../rules/lock-state.js';
import { StoreError } from '../store.js';
import type { KeyNames } from './key-names.js';

/** What the script must know about the server that it runs on. It may differ from one call to the next. */
export interface ScriptMode {
  readonly clustered: boolean;
  /** The server may evict keys that have a TTL, so keys are written without one. Both forms are always read. */
  readonly withoutTtl: boolean;
  /** A waiter may be given its grant in a hint. Not while replicas must confirm it, or during a grace. */
  readonly grantsInHints: boolean;
}

/** The arguments of `batch.lua` as EVAL takes them: the script, the number of keys, the keys and the rest. */
export function encodeBatch(
  script: string,
  operations: readonly Operation[],
  names: KeyNames,
  mode: ScriptMode,
): string[] {
  const args = [script, String(operations.length)];
  let kinds = '';
  let fields = '';
  let floor = 0;
  let lastAcquire: Acquire | undefined;
  for (const op of operations) {
    args.push(names.name(op.type === 'advance' ? 'record' : 'lock', op.key));
    if (kinds !== '') fields += ',';
    switch (op.type) {
      case 'acquire':
        floor = Math.max(floor, op.floor);
        if (op.resume !== undefined) {
          kinds += 'u';
          // The source comes from a ticket, so it may be any text.
          const source = /^[\w.-]+$/.test(op.resume) ? op.resume : '';
          fields += JSON.stringify(`${op.id} ${source} ${op.lease} ${op.label}`);
        } else if (lastAcquire && areAlike(op, lastAcquire)) {
          kinds += 'A';
          fields += quote(op.id);
        } else {
          kinds += 'a';
          fields += JSON.stringify(describeAcquire(op, mode));
          lastAcquire = op;
        }
        break;
      case 'renew':
        kinds += 'n';
        fields += JSON.stringify(
          `${op.id} ${op.token} ${op.permits} ${op.lease} ${op.restore ? 1 : 0} ${op.label}`,
        );
        break;
      case 'release': {
        const plain = op.keep === 0 && op.bar === 0;
        kinds += plain ? 'R' : 'r';
        fields += quote(`${op.id} ${op.token} ${plain ? '' : `${op.keep} ${op.bar} ${op.handOff ? 1 : 0}`}`);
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
  if (mode.clustered || mode.withoutTtl)
    args.push((mode.clustered ? 'c' : '') + (mode.withoutTtl ? 'n' : ''));
  return args;
}

/** JSON for text that has nothing to escape: numbers, and the ids that this process makes. */
function quote(plain: string): string {
  return `"${plain}"`;
}

function describeAcquire(op: Acquire, { grantsInHints }: ScriptMode): string {
  const flags = (op.idle ? 'i' : '') + (op.returning ? 'r' : '');
  const askedAt = grantsInHints ? (op.askedAt ?? '') : '';
  return `${op.id} ${op.lease} ${op.callers} ${flags} ${askedAt} ${op.permits} ${op.label}`;
}

function areAlike(a: Acquire, b: Acquire): boolean {
  return (
    a.lease === b.lease &&
    a.callers === b.callers &&
    a.permits === b.permits &&
    a.label === b.label &&
    a.askedAt === b.askedAt &&
    a.idle === b.idle &&
    a.returning === b.returning
  );
}

export function decodeReply(operation: Operation, raw: unknown): Reply | Error {
  if (typeof raw === 'string')
    return new StoreError(raw, { untouched: true, permanent: true, keyOnly: true });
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
    case 'inspect':
      return decodeInspection(raw as [number, number, ...string[]]);
    case 'advance': {
      const [version, value, now] = raw as [number, string, number];
      return { version, value, now };
    }
  }
}

function decodeInspection([waiting, now, ...entries]: [number, number, ...string[]]): Replies['inspect'] {
  const reply: Replies['inspect'] = { holders: [], waiting };
  for (let index = 0; index < entries.length; index += 2) {
    const id = (entries[index] as string).slice('h:'.length);
    const holder = JSON.parse(entries[index + 1] as string) as Holder;
    // A large lock is swept a part at a time.
    if (holder.expires < now) continue;
    if (holder.phase === 'offered') reply.waiting++;
    else reply.holders.push(describeHolder(id, { ...holder, token: Number(holder.token) }, now));
  }
  return reply;
}

/** Gives nothing for a message that is not a hint about one of these locks. */
export function decodeHint(message: string, names: KeyNames): { key: string; hint: Hint } | undefined {
  const parsed = parseHint(message);
  const key = parsed && names.key('lock', parsed.name);
  return parsed && key !== undefined ? { key, hint: parsed.hint } : undefined;
}
