import type { Advance, LockOperation, Operation, Reply, StoredRecord } from '../operations.js';
import { type LockDocument, LockState } from '../rules/lock-state.js';
import type { Hint } from '../rules/hint.js';
import { transition } from '../rules/transition.js';
import { StoreError } from '../store.js';

/** Locks and records have separate names: one key can be both. */
export type DocumentKind = 'lock' | 'record';

/** What a store keeps under one name. */
export interface StoredDocument {
  /** JSON. */
  text: string;
  /** From this millisecond of the store's clock on, it may be deleted unread. */
  expiresAt: number;
}

/** What some operations made of one document. It counts only once the store has written it, if `changed`. */
export interface Outcome {
  /** One for each operation. */
  replies: Reply[];
  hints: Hint[];
  changed: boolean;
  /** `undefined` when nothing is left to keep. */
  document: StoredDocument | undefined;
}

export function kindOf(operation: Operation): DocumentKind {
  return operation.type === 'advance' ? 'record' : 'lock';
}

/**
 * Applies operations of one kind and key, in order, to the text stored for them. It does no I/O, so a store
 * that loses a compare-and-set can call it again. Throws if the text is in a format it cannot read.
 */
export function applyToDocument(
  kind: DocumentKind,
  text: string | undefined,
  operations: readonly Operation[],
  nowMicros: number,
): Outcome {
  const result =
    kind === 'lock'
      ? applyToLock(text, operations as LockOperation[], nowMicros)
      : applyToRecord(text, operations as Advance[], Math.floor(nowMicros / 1000));
  return { ...result, changed: result.document?.text !== text };
}

type Result = Omit<Outcome, 'changed'>;

function applyToLock(text: string | undefined, operations: LockOperation[], nowMicros: number): Result {
  const state =
    text === undefined ? new LockState() : LockState.fromDocument(parseDocument<LockDocument>(text));
  const steps = operations.map((operation) => transition(state, operation, nowMicros));
  return {
    replies: steps.map(({ reply }) => reply),
    hints: steps.flatMap(({ hints }) => hints),
    document: state.isBlank(nowMicros)
      ? undefined
      : { text: JSON.stringify(state.toDocument()), expiresAt: state.expiresAt() + 1 },
  };
}

interface RecordDocument extends StoredRecord {
  format: 1;
  expires: number;
}

function applyToRecord(text: string | undefined, operations: Advance[], now: number): Result {
  let record = text === undefined ? undefined : parseDocument<RecordDocument>(text);
  if (record && record.expires < now) record = undefined;
  const replies = operations.map(({ version, value, ttl }) => {
    if (version > (record?.version ?? 0)) record = { format: 1, version, value, expires: now + ttl };
    return { version: record?.version ?? 0, value: record?.value ?? '', now };
  });
  return {
    replies,
    hints: [],
    document: record && { text: JSON.stringify(record), expiresAt: Math.ceil(record.expires) + 1 },
  };
}

export function parseDocument<T extends { format: 1 }>(text: string): T {
  try {
    const document = JSON.parse(text) as T;
    if (document.format === 1) return document;
  } catch {
    // The parser's message would quote the text.
  }
  throw new StoreError('A lock or record is stored in a format this version cannot read.', {
    untouched: true,
    permanent: true,
    keyOnly: true,
  });
}
