import { createRequire } from 'node:module';
import { join } from 'node:path';
import { applyToDocument } from '../../lib/stores/document/document.js';
import type { LockOperation, Operation, Reply } from '../../lib/stores/operations.js';
import type { Hint } from '../../lib/stores/rules/hint.js';
import { LockState } from '../../lib/stores/rules/lock-state.js';
import { transition } from '../../lib/stores/rules/transition.js';
import { buildReleased } from '../support/released.js';

let released: { applyToDocument: typeof applyToDocument } | undefined;
const releasedRules = () =>
  (released ??= createRequire(__filename)(join(buildReleased(), 'dist/cjs/lib/stores/document/document.js')));

export interface Write {
  operation: Operation;
  /** The store's clock. */
  micros: number;
  /** Whether the released version's rules apply it. */
  released: boolean;
}

/** The data of one server, under the real rules. */
export class Database {
  private readonly locks = new Map<string, LockState>();
  private readonly records = new Map<string, string | undefined>();

  apply({ operation, micros, released }: Write): { reply: Reply; hints: Hint[] } {
    const { key } = operation;
    if (operation.type === 'advance') {
      const { replies, document } = applyToDocument('record', this.records.get(key), [operation], micros);
      this.records.set(key, document?.text);
      return { reply: replies[0], hints: [] };
    }
    const state = this.lock(key, micros) ?? new LockState();
    if (released) return this.applyReleased(state, operation, micros);
    const outcome = transition(state, operation, micros);
    if (state.isBlank(micros)) this.locks.delete(key);
    else this.locks.set(key, state);
    return outcome;
  }

  /** What is stored for a key. As on a real server, it goes when its time to live is over. */
  lock(key: string, micros: number) {
    if (this.locks.get(key)?.expiresAt() + 1 < micros / 1000) this.locks.delete(key);
    return this.locks.get(key);
  }

  keys(kind: 'lock' | 'record') {
    return [...(kind === 'lock' ? this.locks : this.records).keys()];
  }

  /** By way of the stored text, as in a rolling deploy. */
  private applyReleased(state: LockState, operation: LockOperation, micros: number) {
    const stored = JSON.stringify(state.toDocument());
    const { replies, hints, document } = releasedRules().applyToDocument('lock', stored, [operation], micros);
    if (document) this.locks.set(operation.key, LockState.fromDocument(JSON.parse(document.text)));
    else this.locks.delete(operation.key);
    return { reply: replies[0], hints };
  }
}
