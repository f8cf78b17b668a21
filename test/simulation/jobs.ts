import { Scheduler } from '../../lib/jobs/scheduler.js';
import type { Process } from './history.js';
import type { Fault, JobPlan } from './scenario.js';
import { EPOCH, type World } from './world.js';

const NAME = 'report';
const ignore = () => undefined;

interface Run {
  process: Process;
  /** In true time, and `undefined` for a run by hand. */
  tick: number;
  attempt: number;
  held(): boolean;
  startedAt: number;
  endedAt?: number;
}

/** Runs one job on the scheduler of every process, and judges what became of its ticks. */
export class Jobs {
  private readonly runs: Run[] = [];
  private readonly skipped: number[] = [];
  private readonly schedulers: Scheduler[];
  /** When the job may have been paused, and when it surely was. */
  private readonly pause = { askedAt: Infinity, from: Infinity, to: Infinity, endedAt: Infinity };

  constructor(
    private readonly world: World,
    private readonly plan: JobPlan,
    private readonly processes: Process[],
  ) {
    this.schedulers = processes.map((process) => this.schedule(process));
  }

  /** Resolves when the job's time is over. */
  async play() {
    const { world, plan } = this;
    const { pause, runNow } = plan;
    for (const scheduler of this.schedulers) void scheduler.start();
    if (pause) this.processes[pause.process].clock.receive(pause.at, () => void this.pauseAWhile());
    if (runNow)
      this.processes[runNow.process].clock.receive(runNow.at, () => {
        this.schedulers[runNow.process].run(NAME).catch(ignore);
      });
    await world.timeline.sleep(plan.lasts);
  }

  stop(process: Process) {
    return this.schedulers[this.processes.indexOf(process)].stop();
  }

  check(struck: Fault['kind'][], faultsEndAt: number) {
    const { world, plan, runs, pause } = this;
    const object = (detail: string) => world.object('jobs', detail);
    // A claim is only as durable as the store.
    const durable = !struck.includes('restart');
    for (let tick = plan.period; tick < plan.lasts; tick += plan.period) {
      const attempts = runs.filter((run) => run.tick === tick).map(({ attempt }) => attempt);
      const reports = this.skipped.filter((each) => each === tick).length;
      if (attempts.length > 0) world.reached.add('a tick');
      if (attempts.includes(2)) world.reached.add('a run that is tried again');
      if (durable && new Set(attempts).size < attempts.length) object(`tick ${tick} ran twice`);
      if (attempts.some((attempt) => attempt > 1 + plan.retryInterrupted))
        object(`tick ${tick} ran too often`);
      if (durable && reports > 0 && attempts.length > 0)
        object(`tick ${tick} ran, but was reported as skipped`);
      if (
        tick > pause.from &&
        tick < pause.to &&
        durable &&
        runs.some((run) => run.tick === tick && run.startedAt < pause.to)
      )
        object(`tick ${tick} ran while the job was paused`);

      const paused = tick + plan.period > pause.askedAt && tick < pause.endedAt;
      if (attempts.length > 0 || paused || struck.includes('kill') || struck.includes('close')) continue;
      const overlaps = runs.some(
        ({ startedAt, endedAt = Infinity }) => startedAt < tick + plan.period && endedAt > tick - 50,
      );
      // The store must be back for longer than an operation can hang, and than a lost release can block the job.
      const backInTime =
        Math.max(tick, faultsEndAt + 2500 + plan.lease) + 300 < Math.min(tick + plan.period, plan.lasts);
      if (!overlaps && (struck.length === 0 || backInTime)) object(`tick ${tick} never ran`);
      else if (struck.length === 0 && reports !== 1)
        object(`tick ${tick} was skipped, and reported ${reports} times`);
    }
  }

  private schedule(process: Process) {
    const { world, plan } = this;
    const { engine } = process;
    const scheduler = new Scheduler(engine);
    const { lease, retryInterrupted } = plan;
    const expression = `*/${plan.period / 1000} * * * * *`;
    scheduler.add(NAME, expression, () => this.run(process, scheduler), {
      timeZone: 'UTC',
      lease,
      retryInterrupted,
    });
    engine.events.subscribe((event) => {
      if (!event.type.startsWith('job-') || !('tick' in event) || process.killedAt !== undefined) return;
      world.log(`${process.name} reports ${event.type} ${event.tick - EPOCH}`);
      if (event.type === 'job-skipped') this.skipped.push(event.tick - EPOCH);
    });
    return scheduler;
  }

  private async run(process: Process, scheduler: Scheduler) {
    const { world, runs, plan } = this;
    if (process.killedAt !== undefined) return;
    const { tick, attempt } = scheduler.current();
    const lock = process.engine.current();
    const run: Run = { process, tick: tick - EPOCH, attempt, held: () => lock.held, startedAt: world.now };
    world.log(`${process.name} runs tick ${run.tick}, attempt ${attempt}`);
    if (run.tick > world.now) world.object('jobs', `tick ${run.tick} ran before it was due`);
    const isSure = ({ process: { killedAt, forgotten } }: Run) =>
      killedAt === undefined && forgotten.size === 0;
    if (isSure(run) && runs.some((other) => other.endedAt === undefined && isSure(other) && other.held()))
      world.object('exclusion', `tick ${run.tick} started beside another run`);
    runs.push(run);
    await process.clock.sleep(plan.work[runs.length % plan.work.length]);
    run.endedAt = world.now;
  }

  private async pauseAWhile() {
    const { world, pause } = this;
    const { process, lasts } = this.plan.pause;
    const scheduler = this.schedulers[process];
    pause.askedAt = world.now;
    await scheduler.pause(NAME).then(() => (pause.from = world.now), ignore);
    await this.processes[process].clock.sleep(lasts);
    pause.to = world.now;
    await scheduler.resume(NAME).then(() => (pause.endedAt = world.now), ignore);
  }
}
