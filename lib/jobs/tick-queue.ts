import { LockUnavailableError } from '../errors.js';
import type { StoreFailure } from '../stores/store.js';
import type { Alarm } from './agenda.js';
import { Claim } from './claims.js';
import { type JobHost, RETRY_PAUSE } from './host.js';
import type { JobReporter } from './job-reporter.js';
import type { JobRunner } from './job-runner.js';
import type { NameOwner } from './name-owner.js';
import type { RetryWatch } from './retry-watch.js';
import type { DueTick } from './timetable.js';

/** The most ticks that one stall or outage reports as skipped. */
export const MOST_MISSED = 10;

interface Entry {
  readonly due: DueTick;
  readonly claim: Claim;
  /** The job was running here when the tick came due. */
  readonly overlapped: boolean;
  /** A claim has failed in a way that may have stored it. */
  inDoubt: boolean;
  readonly done: () => void;
}

interface Parts {
  readonly name: string;
  readonly runner: JobRunner;
  readonly reporter: JobReporter;
  readonly owner: NameOwner | undefined;
  readonly watch: RetryWatch | undefined;
}

/**
 * Claims the due ticks of one job, oldest first, each until the store has answered. A tick that is too late to run is
 * claimed too: only the replica that wins it knows that no other ran it, and may report it as skipped.
 */
export class TickQueue implements Alarm {
  readonly keepsAlive = true;
  private readonly entries: Entry[] = [];
  private state: 'idle' | 'claiming' | 'waiting' = 'idle';
  private stopped = false;

  constructor(
    private readonly host: JobHost,
    private readonly parts: Parts,
  ) {}

  /** Takes ticks in their order. Resolves when they have been run, skipped or left to another replica. */
  async add(ticks: DueTick[]): Promise<void> {
    if (this.stopped) return;
    const dealtWith = ticks.map((due) => this.host.track(new Promise<void>((done) => this.push(due, done))));
    if (this.state === 'idle') void this.claimAll();
    await Promise.all(dealtWith);
  }

  /** No new tick is claimed. One that may be ours already is still settled, since no other replica would run it. */
  stop(): void {
    this.stopped = true;
    const kept = this.state === 'claiming' || this.entries[0]?.inDoubt ? 1 : 0;
    for (const { done } of this.entries.splice(kept)) done();
    if (kept === 0) this.host.agenda.clear(this);
  }

  ring(): void {
    void this.claimAll();
  }

  private push(due: DueTick, done: () => void): void {
    const { name, runner } = this.parts;
    const claim = new Claim(this.host.engine, name, due.timetable, due.tick);
    for (const dropped of this.entries.splice(MOST_MISSED)) dropped.done();
    this.entries.push({ due, claim, overlapped: runner.wasRunningAt(due.tick.at), inDoubt: false, done });
  }

  private async claimAll(): Promise<void> {
    const { agenda, storeClock, claiming } = this.host;
    const { reporter } = this.parts;
    const retrying = this.state === 'waiting';
    this.state = 'claiming';
    for (let entry = this.entries[0]; entry; entry = this.entries[0]) {
      const first = entry;
      try {
        // All jobs share this question, so a store that is down is not sent thousands of claims.
        if (retrying) await storeClock.read();
        await claiming.run(() => this.claim(first));
      } catch (error) {
        if (!(error instanceof LockUnavailableError)) {
          reporter.skipped(entry.due.tick.at, 'unavailable', error);
        } else if (!this.stopped || entry.inDoubt) {
          entry.due.failure = error;
          reporter.delayed((this.entries.at(-1) as Entry).due, error);
          this.state = 'waiting';
          return agenda.set(this, storeClock.now() + RETRY_PAUSE);
        }
        entry.done();
      }
      this.entries.shift();
    }
    this.state = 'idle';
  }

  private async claim(entry: Entry): Promise<void> {
    const { due, claim, done } = entry;
    const { runner, reporter, owner, watch } = this.parts;
    await owner?.confirm();
    if (this.stopped && !entry.inDoubt) return done();

    const { failure } = due;
    const tooLate = this.entries.length > 1 || (failure && this.host.storeClock.now() >= due.giveUpAt);
    const won = await claim.send().catch((error: Error) => {
      entry.inDoubt ||= !(error.cause as StoreFailure | undefined)?.untouched;
      throw error;
    });
    watch?.expect(claim.takenUntil, due.giveUpAt);
    if (!won) return done();
    if (!tooLate) return void runner.runTick(due).then(done);
    reporter.skipped(
      due.tick.at,
      failure ? 'unavailable' : entry.overlapped ? 'overlap' : 'stalled',
      failure,
    );
    done();
  }
}
