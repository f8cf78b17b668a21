import { randomBytes } from 'node:crypto';
import { parseDocument } from '../document/document.js';
import type { LockOperation, Reply } from '../operations.js';
import { LockState } from '../rules/lock-state.js';
import type { Hint } from '../rules/hint.js';
import { transition } from '../rules/transition.js';
import type { Moment } from './backend.js';
import type { Reading } from './ledger.js';
import type { Sightings } from './sightings.js';
import { mapTimes, offerSources, type StoredLock, type Timer, timesSetBy } from './stored-lock.js';

/**
 * One lock between its read and its write. The rules see each timer with the most time that it can have left,
 * so nothing ends early. A timer that is not set anew keeps its stamp, so that this caution does not add up.
 */
export class OpenLock {
  state = new LockState();
  /** What the rules are told is now. Only tokens and the ages shown to people depend on its value. */
  private time: number;
  private stamps: Record<string, Moment> = {};
  private readonly loaded = new Map<string, { timer: Timer; time: number }>();
  /** What is stored, or would mean the same as storing nothing. */
  private before = '';

  private constructor(
    private readonly reading: Reading,
    private readonly sightings: Sightings,
  ) {
    this.time = reading.snapshot.wall;
  }

  /** `precise` asks the server about every timer, and not only about those that look overdue. */
  static async load(
    text: string | undefined,
    reading: Reading,
    sightings: Sightings,
    precise: boolean,
  ): Promise<OpenLock> {
    const lock = new OpenLock(reading, sightings);
    if (text === undefined) lock.state.top = reading.ledger.top;
    else await lock.restore(parseDocument<StoredLock>(text), precise);
    lock.before = text ?? JSON.stringify({ ...lock.state.toDocument(), stamps: {} });
    lock.state.sweep(lock.time);
    return lock;
  }

  /** Nobody holds it, and no waiter is alive. Only its last token is left to remember. */
  get isIdle(): boolean {
    const { holders, bars, queue, pulses } = this.state;
    return holders.size + bars.size === 0 && (queue.size === 0 || pulses.size === 0);
  }

  apply(operation: LockOperation): { reply: Reply; hints: Hint[] } {
    // Even if the number stays the same: the old timer may have less left than this process can tell.
    for (const name of timesSetBy(operation)) this.loaded.delete(name);
    return transition(this.state, operation, this.time * 1000);
  }

  /** The text to write, or `undefined` if nothing has changed. */
  async save(): Promise<string | undefined> {
    const document = this.state.toDocument();
    const sources = offerSources(document);
    const fresh = randomBytes(9).toString('base64url');
    const stamps: Record<string, Moment> = {};
    let span = -1;
    const stored = mapTimes(document, (time, name): Timer => {
      const old = this.loaded.get(name) ?? this.loaded.get(sources.get(name) ?? '');
      if (old?.time !== time) {
        span = Math.max(span, time - this.time, 0);
        return [fresh, time - this.time];
      }
      stamps[old.timer[0]] = this.stamps[old.timer[0]] as Moment;
      return old.timer;
    });
    if (span >= 0) {
      stamps[fresh] = await this.reading.snapshot.moment(span);
      this.sightings.ageAt(fresh, 0);
    }
    const sorted = Object.entries(stamps).sort(([a], [b]) => (a < b ? -1 : 1));
    const text = JSON.stringify({ ...stored, stamps: Object.fromEntries(sorted) });
    return text === this.before ? undefined : text;
  }

  private async restore(stored: StoredLock, precise: boolean): Promise<void> {
    this.stamps = stored.stamps;
    for (const [, { since }] of stored.holders) this.time = Math.max(this.time, since);
    const durations = new Map<string, number>();
    mapTimes(stored, ([stamp, duration]) =>
      durations.set(stamp, Math.min(duration, durations.get(stamp) ?? Infinity)),
    );
    const ages = new Map<string, Age>();
    await Promise.all(
      [...durations].map(async ([stamp, shortest]) =>
        ages.set(stamp, await this.ageOf(stamp, precise ? -1 : shortest)),
      ),
    );
    const document = mapTimes(stored, (timer, name) => {
      const { least, orphaned } = ages.get(timer[0]) as Age;
      const time = this.time + timer[1] - least;
      // An orphan gets a new stamp, or processes that ask only once could never see it end.
      if (!orphaned) this.loaded.set(name, { timer, time });
      return time;
    });
    this.state = LockState.fromDocument(document);
  }

  /** The wall clock only raises the suspicion that `duration` has passed. The proof is the server's. */
  private async ageOf(stamp: string, duration: number): Promise<Age> {
    const { snapshot, sentAt } = this.reading;
    const moment = this.stamps[stamp] as Moment;
    const seen = this.sightings.ageAt(stamp, sentAt);
    const apparent = snapshot.wall - moment.wall;
    if (apparent <= Math.max(duration, seen)) return { least: seen, orphaned: false };
    const proven = await snapshot.ageOf(moment);
    return { least: Math.max(seen, Math.min(apparent, proven ?? 0)), orphaned: proven === undefined };
  }
}

interface Age {
  least: number;
  /** The server cannot vouch for the stamp's age any more. */
  orphaned: boolean;
}
