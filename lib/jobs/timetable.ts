/** One scheduled run of a job. */
export interface Tick {
  /** When it is due, in milliseconds since the epoch. */
  readonly at: number;
  /** The same on all replicas for ticks that count as one, and larger for each later tick. */
  readonly version: number;
}

/** When a job is due. */
export interface Timetable {
  /** For people to read. */
  readonly text: string;
  /** The same in every zone. Only timetables with one pattern agree on what a version stands for. */
  readonly pattern: string;
  /** What its versions count: the time on a wall clock, or real time. The two cannot be compared. */
  readonly scale: 'wall' | 'real';
  /** The first tick later than `after`. */
  next(after: number): Tick | undefined;
}

/** A tick whose time has come by the store's clock. */
export interface DueTick {
  readonly timetable: Timetable;
  readonly tick: Tick;
  /** If the store fails, the tick may still start until this moment. */
  readonly giveUpAt: number;
  /** The last failure of the store that has held it up. */
  failure?: Error | undefined;
}

/** The last tick that is later than `after` and due by `time`. It bisects, since years may lie between them. */
export function latestTick(timetable: Timetable, after: number, time: number): Tick | undefined {
  const dueAfter = (moment: number): Tick | undefined => {
    const tick = timetable.next(moment);
    return tick && tick.at <= time ? tick : undefined;
  };
  let latest = dueAfter(after);
  let end = time;
  while (latest) {
    const following = dueAfter(latest.at);
    if (!following) break;
    const middle = Math.floor((following.at + end) / 2);
    const later = dueAfter(middle);
    if (!later) end = middle;
    latest = later ?? following;
  }
  return latest;
}

/** Periods count from the epoch, so that replicas agree on them whenever each was started. */
export function everyPeriod(period: number): Timetable {
  return {
    text: `every ${period} ms`,
    pattern: String(period),
    scale: 'real',
    next: (after) => tickAt((Math.floor(after / period) + 1) * period),
  };
}

export function onceAt(at: number): Timetable {
  return {
    text: `once at ${new Date(at).toISOString()}`,
    pattern: 'once',
    scale: 'real',
    next: (after) => (at > after ? tickAt(at) : undefined),
  };
}

function tickAt(at: number): Tick {
  return { at, version: at };
}
