import type { LockOperation } from '../operations.js';
import { clientOf } from '../protocol.js';
import type { Holder, LockDocument } from '../rules/lock-state.js';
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

/** Converts each expiry time. Its `name` tells it from all others of the lock. */
export function mapTimes<A, B>(lock: Timed<A>, convert: (time: A, name: string) => B): Timed<B> {
  const { format, top, holders, queue, pulses, bars } = lock;
  return {
    format,
    top,
    holders: holders.map(([id, each]) => [id, { ...each, expires: convert(each.expires, `holder ${id}`) }]),
    queue,
    pulses: pulses.map(([client, time]) => [client, convert(time, `pulse ${client}`)]),
    bars: bars.map(([id, time]) => [id, convert(time, `bar ${id}`)]),
  };
}

/** The names of the times that `operation` may have promised to keep from now on. */
export function timesSetBy(operation: LockOperation): string[] {
  if (operation.type === 'inspect' || (operation.type === 'renew' && operation.lease === 0)) return [];
  const { type, id } = operation;
  const names = [`holder ${id}`];
  if (type === 'acquire' && operation.callers > 0) names.push(`pulse ${clientOf(id)}`);
  if (type === 'release' && operation.bar > 0) names.push(`bar ${id}`);
  return names;
}

/** The name of the time that an offer to `id` is copied from, by the name of the offer's own. */
export function offerSources({ holders }: LockDocument): Map<string, string> {
  const offers = holders.filter(([, { phase }]) => phase === 'offered');
  return new Map(offers.map(([id]) => [`holder ${id}`, `pulse ${clientOf(id)}`]));
}
