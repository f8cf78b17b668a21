import type { Holder, LockDocument } from '../rules/lock-state.js';
import type { TimeName } from '../rules/transition.js';
import type { Moment } from './backend.js';

/** Ends so many milliseconds after the moment that its stamp names. */
export type Timer = [stamp: string, duration: number];

/** A `LockDocument` whose expiry times are of type `T`. */
type Timed<T> = Omit<LockDocument, 'holders' | 'pulses' | 'bars'> & {
  holders: [string, Omit<Holder, 'expires'> & { expires: T }][];
  pulses: [string, T][];
  bars: [string, T][];
};

/** There is no clock that all clients can read and trust, so a lock is stored with durations for times. */
export type StoredLock = Timed<Timer> & { stamps: Record<string, Moment> };

/** Converts each expiry time of a lock. */
export function mapTimes<A, B>(lock: Timed<A>, convert: (time: A, which: TimeName) => B): Timed<B> {
  const { format, top, holders, queue, pulses, bars } = lock;
  return {
    format,
    top,
    holders: holders.map(([name, holder]) => [
      name,
      { ...holder, expires: convert(holder.expires, { kind: 'holder', name }) },
    ]),
    queue,
    pulses: pulses.map(([name, time]) => [name, convert(time, { kind: 'pulse', name })]),
    bars: bars.map(([name, time]) => [name, convert(time, { kind: 'bar', name })]),
  };
}
