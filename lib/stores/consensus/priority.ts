import { now, systemClock } from '../../support/clock.js';
import type { DocumentBatch } from '../document/backlog.js';
import { parseDocument } from '../document/document.js';
import { STORE_TIMEOUT } from '../protocol.js';
import type { Backend, Entry } from './backend.js';
import type { StampAges } from './stamp-ages.js';

/** A batch that has tried for less than this just tries again. */
const ASK_AFTER = 25;
/** After this long a batch replaces the request of another, and a holder's goes before all waiters. */
const INSIST_AFTER = 250;
const LONGEST_PRIORITY = 1000;
const LONGEST_PAUSE = { holder: 16, waiter: 200 };

interface PriorityRequest {
  format: 1;
  stamp: string;
  client: string;
  /** The higher goes first. It grows by one each millisecond. */
  rank: number;
  /** Others give way for this long after they first see it. So a client that dies delays them only once. */
  duration: number;
}

/**
 * Who may write a document next. A compare-and-set favours the client that is nearest to the server. So one that
 * keeps losing asks for priority, in a note beside the document, and those who have not tried for as long wait
 * until it has written. It is a courtesy: no lock depends on it.
 */
export class Priority {
  /** The rank of another client's request that is in force. */
  private readonly rivalRank: number | undefined;

  constructor(
    private readonly batch: DocumentBatch,
    private readonly note: { name: string; entry: Entry | undefined },
    private readonly connection: { backend: Backend; client: string; ages: StampAges },
  ) {
    const request = note.entry && parseDocument<PriorityRequest>(note.entry.text);
    if (!request || request.client === connection.client) return;
    const age = connection.ages.ageAt(request.stamp, now());
    if (age < request.duration) this.rivalRank = request.rank + age;
  }

  get isTaken(): boolean {
    return this.rivalRank !== undefined;
  }

  /** `forHolder`: the batch takes, renews or releases the lock, and does not only wait for it. */
  mustGiveWay(forHolder: boolean): boolean {
    return this.rivalRank !== undefined && this.rivalRank > this.rank(forHolder);
  }

  /** Asks for priority after a lost race, and gives whether it got it. `took` is how long that attempt was. */
  async request(forHolder: boolean, took: number): Promise<boolean> {
    const { backend, client } = this.connection;
    const rank = this.rank(forHolder);
    if (rank < ASK_AFTER) return false;
    const duration = Math.min(Math.ceil(3 * took) + 50, LONGEST_PRIORITY);
    const request: PriorityRequest = { format: 1, stamp: systemClock.uniqueId(), client, rank, duration };
    const replace = rank >= INSIST_AFTER || this.note.entry !== undefined;
    return backend.putNote(this.note.name, JSON.stringify(request), replace).catch(() => false);
  }

  /** Removes this client's request, or one that has run out. */
  withdraw(): void {
    const { name, entry } = this.note;
    if (entry && !this.isTaken) this.connection.backend.removeNote(name, entry).catch(() => undefined);
  }

  /** How long to wait before the next attempt. Waiters wait longer, since they can be a crowd. */
  pause(forHolder: boolean, took: number): number {
    const longest = forHolder ? LONGEST_PAUSE.holder : LONGEST_PAUSE.waiter;
    return Math.random() * Math.min(took * 2 ** this.batch.retries, longest);
  }

  private rank(forHolder: boolean): number {
    const tried = Math.floor(now() - this.batch.since);
    return forHolder && tried >= INSIST_AFTER ? tried + STORE_TIMEOUT : tried;
  }
}
