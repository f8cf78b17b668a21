import type { LockError } from '../../lib/errors.js';
import type { EventBus, LockEvent, TickFacts } from '../../lib/events.js';
import type { Scheduler } from '../../lib/jobs/scheduler.js';
import type { Activity, AppState, Ledger } from './ledger.js';

type Timetables = Pick<Scheduler, 'status'>;

const RUN_OUTCOMES = { 'job-ran': 'ok', 'job-failed': 'failed', 'job-interrupted': 'interrupted' } as const;

/** Counts the events of one app in `ledger`, until the app closes. A second call for the same two does nothing. */
export function record(events: EventBus, ledger: Ledger, jobs: Timetables): void {
  if (ledger.apps.has(events)) return;
  const recorder = new Recorder(ledger, jobs);
  ledger.apps.set(events, recorder);
  events.subscribe((event) => recorder.count(event), { onClose: () => ledger.apps.delete(events) });
}

class Recorder implements AppState {
  readonly activities = new Map<string, Activity>();
  storeUp = true;
  /** Calls before this one began unseen, so their ends must not lower the gauges. */
  private firstCall = Infinity;
  private readonly longCalls = new Set<number>();

  private dueBy = new Map<string, number>();

  constructor(
    private readonly ledger: Ledger,
    private readonly jobs: Timetables,
  ) {}

  /** A deadline stays until the job has run here, so the latest of all replicas passes once none runs it. */
  deadlines(): ReadonlyMap<string, number> {
    const dueBy = new Map<string, number>();
    for (const { name, nextDue, period } of this.jobs.status()) {
      if (nextDue !== undefined && period !== undefined)
        dueBy.set(name, this.dueBy.get(name) ?? nextDue + period);
    }
    return (this.dueBy = dueBy);
  }

  count(event: LockEvent): void {
    // Read once: events have many shapes, which makes each read slow.
    const { type } = event;
    if (type === 'store-down' || type === 'store-up') return void (this.storeUp = type === 'store-up');
    if (
      type === 'job-ran' ||
      type === 'job-failed' ||
      type === 'job-skipped' ||
      type === 'job-delayed' ||
      type === 'job-interrupted'
    )
      return this.countTick(event);

    const activity = this.activities.get(event.name) ?? this.admit(event.name);
    const { totals } = activity;
    switch (type) {
      case 'waiting':
        if (event.call < this.firstCall) this.firstCall = event.call;
        activity.waiters++;
        break;
      case 'acquired':
        totals.calls.acquired++;
        if (event.resumed) totals.handOffs.resumed++;
        totals.wait.observe(event.waited);
        if (event.call < this.firstCall) break;
        activity.waiters--;
        activity.holders++;
        break;
      case 'released':
        totals.hold.observe(event.heldFor);
        if (event.call >= this.firstCall) activity.holders--;
        if (activity.longHolders > 0 && this.longCalls.delete(event.call)) activity.longHolders--;
        break;
      case 'busy':
      case 'failed':
        totals.calls[type === 'busy' ? type : outcomeOf(event.error)]++;
        totals.wait.observe(event.waited);
        if (event.call >= this.firstCall) activity.waiters--;
        break;
      case 'held-too-long':
        this.longCalls.add(event.call);
        activity.longHolders++;
        break;
      case 'lost':
        totals.losses[event.reason]++;
        break;
      case 'renewed':
      case 'renewal-failed':
        totals.renewals[type === 'renewed' ? 'ok' : 'failed']++;
        break;
      case 'duplicate':
        totals.duplicates++;
        break;
      case 'handed-off':
        totals.handOffs[type]++;
        break;
      case 'ran-unlocked':
        totals.unlockedRuns++;
    }
  }

  private admit(givenName: string): Activity {
    const { locks } = this.ledger;
    const name = locks.admit(givenName);
    const activity = this.activities.get(name) ?? {
      totals: locks.of(name),
      waiters: 0,
      holders: 0,
      longHolders: 0,
    };
    this.activities.set(name, activity);
    return activity;
  }

  private countTick(event: Extract<LockEvent, TickFacts>): void {
    const totals = this.ledger.jobs.of(event.job);
    if (event.type === 'job-delayed') return void totals.delays++;
    const outcome = event.type === 'job-skipped' ? event.reason : RUN_OUTCOMES[event.type];
    totals.runs[outcome]++;
    // A job that is paused on purpose has not stopped running.
    if (outcome === 'ok' || outcome === 'failed' || outcome === 'paused') this.dueBy.delete(event.job);
  }
}

function outcomeOf(error: unknown): 'unavailable' | 'failed' {
  return (error as Partial<LockError> | null | undefined)?.code === 'LOCK_UNAVAILABLE'
    ? 'unavailable'
    : 'failed';
}
