import { now, systemClock } from '../../support/clock.js';
import type { DocumentBatch } from '../document/backlog.js';
import { parseDocument } from '../document/document.js';
import type { Backend, Entry } from './backend.js';
import type { StampAges } from './stamp-ages.js';

/** A batch that has tried for less than this just tries again. */
const ASK_AFTER = 25;
/** A grant or a release gives way to waiters for this long, which lets in one that is 150 ms from the server. */
const HOLDER_PATIENCE = 700;
const LONGEST_PRIORITY = 1000;
/** Pauses double, from `first` times the length of an attempt. Waiters can be a crowd that overloads the server. */
const PAUSES = { holder: { first: 1, longest: 16 }, waiter: { first: 4, longest: 1000 } };

interface PriorityRequest {
  format: 1;
  stamp: string;
  client: string;
  /** The higher goes first. For a holder that insists it is how long it has tried, and otherwise 0. */
  rank: number;
  /** Others give way for this long after they first see it. So a client that dies delays them only once. */
  duration: number;
}

/**
 * Who may write a document next. A compare-and-set favours the client that is nearest to the server. So one that
 * keeps losing asks for priority, in a note beside the document, and the others wait until it has written.
 * It is a courtesy: no lock depends on it.
 *
 * Below, `forHolder` says that the batch takes, renews or releases the lock, and does not only wait for it.
 */
export class Priority {
  /** This client has it. */
  readonly isOwn: boolean;
  /** The rank of another client's request that is in force. */
  private readonly rivalRank: number | undefined;

  constructor(
    private readonly batch: DocumentBatch,
    private readonly note: { name: string; entry: Entry | undefined },
    private readonly connection: { backend: Backend; client: string; ages: StampAges },
  ) {
    const request = note.entry && parseDocument<PriorityRequest>(note.entry.text);
    this.isOwn = request?.client === connection.client;
    if (!request || this.isOwn) return;
    const age = connection.ages.ageAt(request.stamp, now());
    if (age < request.duration) this.rivalRank = request.rank > 0 ? request.rank + age : 0;
  }

  /** Another client has it. */
  get isTaken(): boolean {
    return this.rivalRank !== undefined;
  }

  mustGiveWay(forHolder: boolean): boolean {
    return this.rivalRank !== undefined && this.rivalRank >= this.rank(forHolder);
  }

  /** Asks for priority after a lost race, and gives whether it got it. `took` is how long that attempt was. */
  async request(forHolder: boolean, took: number): Promise<boolean> {
    if (now() - this.batch.since < ASK_AFTER) return false;
    const { backend, client } = this.connection;
    const rank = this.rank(forHolder);
    const duration = Math.min(Math.ceil(3 * took) + 50, LONGEST_PRIORITY);
    const request: PriorityRequest = { format: 1, stamp: systemClock.uniqueId(), client, rank, duration };
    const replace = rank > 0 || this.note.entry !== undefined;
    return backend.putNote(this.note.name, JSON.stringify(request), replace).catch(() => false);
  }

  /** Removes this client's request, or one that has run out. */
  withdraw(): void {
    const { name, entry } = this.note;
    if (entry && !this.isTaken) this.connection.backend.removeNote(name, entry).catch(() => undefined);
  }

  /** How long to wait before the next attempt. */
  pause(forHolder: boolean, took: number): number {
    const { first, longest } = forHolder ? PAUSES.holder : PAUSES.waiter;
    return Math.random() * Math.min(first * took * 2 ** this.batch.retries, longest);
  }

  /** A renewal insists from the start, since a lease depends on it. */
  private rank(forHolder: boolean): number {
    const tried = Math.floor(now() - this.batch.since) + 1;
    const renews = this.batch.operations.some((each) => each.type === 'renew' && each.lease > 0);
    return renews || (forHolder && tried > HOLDER_PATIENCE) ? tried : 0;
  }
}
