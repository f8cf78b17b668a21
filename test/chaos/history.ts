export const KEYS = ['k1', 'k2', 'k3'];
/** The key of a semaphore. */
export const POOL = 'pool';
export const PERMITS = 2;
/** A job that is due every second. Its runs update a counter, as calls do. */
export const JOB = 'report';
export const JOB_KEY = `cron:${JOB}`;
export const COUNTED_KEYS = [...KEYS, JOB_KEY];
export const LEASE = 1000;
export const WAIT = 1500;

/** Milliseconds on the machine's monotonic clock, which is the same in every process. */
export const clock = () => Number(process.hrtime.bigint() / 1000n) / 1000;

export interface Span {
  from: number;
  to: number;
}

/** One life of a worker process. */
export interface Life {
  /** When it first reached the store. */
  readyAt?: number;
  killed?: boolean;
  /** It runs the released version. */
  released?: boolean;
  /** When its event loop stood still, because it was stopped or got no processor time. */
  stalls: Span[];
}

/** One `withLock` or one run of the job, as far as its process lived to tell. */
export interface CallRecord {
  life: Life;
  keys: string[];
  mode: 'exclusive' | 'read' | 'semaphore';
  /** The tick, for a run of the job. */
  tick?: number;
  startedAt: number;
  enteredAt?: number;
  token?: number;
  /** The last time after which `held` was seen to be true. The hold is valid from `enteredAt` until then. */
  validUntil?: number;
  leftAt?: number;
  endedAt?: number;
  /** `'resolved'`, or the code of the error. */
  outcome?: string;
}

/** A counter that each exclusive holder reads, and writes back increased by one. */
export interface Counter {
  value: number;
  acknowledged: number;
}

export interface FaultRecord extends Span {
  name: string;
  /** When servers lost their data. */
  wipe?: Span & { by: 'restart' | 'command' };
  /** The tokens that a primary gave out while none of its replicas could hear of them. */
  unconfirmed?: Span;
  /** How long after its end every key and every worker had a successful call again. */
  recovery?: number;
}

export interface History {
  calls: CallRecord[];
  faults: FaultRecord[];
  /** The ticks that were reported as skipped. */
  skipped: number[];
  counters: Record<string, Counter>;
  /** Reads and writes that the resource refused for their token. */
  fencedOff: number;
  /** Keys, subscriptions, processes and output that outlived the run. */
  leftovers: string[];
}
