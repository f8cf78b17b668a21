import { systemClock } from '../../support/clock.js';
import { parseDocument } from '../document/document.js';
import type { LockOperation } from '../operations.js';
import { clientOf } from '../protocol.js';
import { LockState } from '../rules/lock-state.js';
import { type TimeName, type Transition, transition } from '../rules/transition.js';
import type { Moment } from './backend.js';
import type { Reading } from './metadata.js';
import type { StampAges } from './stamp-ages.js';
import { mapTimes, type StoredLock, type Timer } from './stored-lock.js';

/**
 * About which timers the server is asked, which on etcd costs a request each. `all` is for showing them.
 * `overdue` takes those that the wall clock says have ended. `blocking` leaves out the pulses that have only just
 * ended, which in a crowd are many: a caller that stays will see them end for itself.
 */
export type Proofs = 'all' | 'overdue' | 'blocking';
const JUST_ENDED = 2000;

const idOf = ({ kind, name }: TimeName): string => `${kind} ${name}`;

/**
 * One lock between its read and its write. The rules see each timer with the most time that it can have left,
 * so nothing ends early. A timer that is not set anew keeps its stamp, so that this caution does not add up.
 */
export class OpenLock {
  state = new LockState();
  /** What the rules are told is now. Only tokens and the ages shown to people depend on its value. */
  private time: number;
  private stamps: Record<string, Moment> = {};
  /** The stored timers whose stamps can be kept, with the times that the rules were given for them. */
  private readonly loaded = new Map<string, { timer: Timer; time: number }>();
  private readonly promised = new Set<string>();
  /** What is stored, or would mean the same as storing nothing. */
  private before = '';

  private constructor(
    private readonly reading: Reading,
    private readonly ages: StampAges,
  ) {
    this.time = reading.snapshot.wall;
  }

  static async load(
    text: string | undefined,
    reading: Reading,
    ages: StampAges,
    proofs: Proofs,
  ): Promise<OpenLock> {
    const lock = new OpenLock(reading, ages);
    if (text === undefined) lock.state.top = reading.metadata.top;
    else await lock.restore(parseDocument<StoredLock>(text), proofs);
    lock.before = text ?? JSON.stringify({ ...lock.state.toDocument(), stamps: {} });
    lock.state.sweep(lock.time);
    return lock;
  }

  /** Nobody holds it, and no waiter is alive. Only its last token is left to remember. */
  get isUnused(): boolean {
    const { holders, bars, queue, pulses } = this.state;
    return holders.size + bars.size === 0 && (queue.size === 0 || pulses.size === 0);
  }

  /** How long a stored timer probably has left. It goes by the wall clock too, so nothing may end because of it. */
  probablyLeft(which: TimeName): number | undefined {
    const stored = this.loaded.get(idOf(which));
    if (!stored) return undefined;
    const [stamp, duration] = stored.timer;
    const byWall = (this.stamps[stamp] as Moment).wall + duration - this.reading.snapshot.wall;
    return Math.min(stored.time - this.time, byWall);
  }

  apply(operation: LockOperation): Transition {
    const step = transition(this.state, operation, this.time * 1000);
    for (const which of step.promised) this.promised.add(idOf(which));
    return step;
  }

  /** The text to write, or `undefined` if nothing has changed. */
  async save(): Promise<string | undefined> {
    const fresh = systemClock.uniqueId();
    const stamps: Record<string, Moment> = {};
    let span = -1;
    const stored = mapTimes(this.state.toDocument(), (time, which): Timer => {
      const kept = this.storedTimerFor(time, which);
      if (kept) stamps[kept[0]] = this.stamps[kept[0]] as Moment;
      else span = Math.max(span, time - this.time, 0);
      return kept ?? [fresh, time - this.time];
    });
    if (span >= 0) {
      stamps[fresh] = await this.reading.snapshot.moment(span);
      this.ages.note(fresh);
    }
    const sorted = Object.entries(stamps).sort(([a], [b]) => (a < b ? -1 : 1));
    const text = JSON.stringify({ ...stored, stamps: Object.fromEntries(sorted) });
    return text === this.before ? undefined : text;
  }

  /** The stored timer that the rules have left as it was, or have copied from its client's pulse. */
  private storedTimerFor(time: number, which: TimeName): Timer | undefined {
    // Even if the number is the same: the stored timer may have less left than this process can tell.
    if (this.promised.has(idOf(which))) return undefined;
    const pulse = idOf({ kind: 'pulse', name: clientOf(which.name) });
    const mayBeCopy = which.kind === 'holder' && !this.promised.has(pulse);
    const stored = this.loaded.get(idOf(which)) ?? (mayBeCopy ? this.loaded.get(pulse) : undefined);
    return stored?.time === time ? stored.timer : undefined;
  }

  private async restore(stored: StoredLock, proofs: Proofs): Promise<void> {
    const { snapshot, sentAt } = this.reading;
    this.stamps = stored.stamps;
    for (const [, { since }] of stored.holders) this.time = Math.max(this.time, since);

    const ages = new Map(Object.keys(this.stamps).map((stamp) => [stamp, this.ages.ageAt(stamp, sentAt)]));
    const apparentAge = (stamp: string): number => snapshot.wall - (this.stamps[stamp] as Moment).wall;
    const doubtful = new Set<string>();
    mapTimes(stored, ([stamp, duration], { kind }) => {
      const age = ages.get(stamp) as number;
      const overdueAt = proofs === 'blocking' && kind === 'pulse' ? duration + JUST_ENDED : duration;
      if (age <= duration && apparentAge(stamp) > (proofs === 'all' ? age : overdueAt)) doubtful.add(stamp);
    });

    // The wall clock only raises the doubt. The proof is the server's.
    const unprovable = new Set<string>();
    const prove = async (stamp: string): Promise<void> => {
      const proven = await snapshot.ageOf(this.stamps[stamp] as Moment);
      if (proven === undefined) return void unprovable.add(stamp);
      const age = Math.max(ages.get(stamp) as number, Math.min(apparentAge(stamp), proven));
      ages.set(stamp, age);
      this.ages.note(stamp, age);
    };
    await Promise.all([...doubtful].map(prove));

    const document = mapTimes(stored, (timer, which) => {
      const [stamp, duration] = timer;
      const time = this.time + duration - (ages.get(stamp) as number);
      // An unprovable timer gets a new stamp, or processes that ask only once could never see it end.
      if (!unprovable.has(stamp)) this.loaded.set(idOf(which), { timer, time });
      return time;
    });
    this.state = LockState.fromDocument(document);
  }
}
