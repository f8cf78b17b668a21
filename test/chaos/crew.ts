import { join } from 'node:path';
import fc from 'fast-check';
import { Child } from '../support/child.js';
import { until } from '../support/wait.js';
import type { StoreSettings } from './create-store.js';
import { type CallRecord, KEYS, LEASE, type Life, POOL } from './history.js';
import type { Resource } from './resource.js';

export const WORKERS = 3;
const SCRIPT_LENGTH = 400;

const weighted = (...choices: [number, fc.Arbitrary<unknown>][]) =>
  fc.oneof(...choices.map(([weight, arbitrary]) => ({ weight, arbitrary })));

const [SLOW_KEY, ...HOT_KEYS] = KEYS;
const short = (keys: string[]) =>
  fc.record({
    keys: weighted(
      [9, fc.constantFrom(...keys.map((key) => [key]))],
      [1, fc.shuffledSubarray(keys, { minLength: 2 })],
    ),
    mode: weighted([5, fc.constant('exclusive')], [1, fc.constant('read')]),
    fair: weighted([4, fc.constant(false)], [1, fc.constant(true)]),
    work: fc.nat(40),
  });
const needsRenewal = fc.constant({ keys: [SLOW_KEY], mode: 'exclusive', work: LEASE * 1.3 });
const takesPermit = fc.record({
  keys: fc.constant([POOL]),
  mode: fc.constant('semaphore'),
  fair: fc.boolean(),
  work: fc.integer({ min: 40, max: 160 }),
});
/** The steps of each caller in a worker. Two keep clear of the long holds, so that faults always meet traffic. */
const CALLERS = [
  weighted([29, short(KEYS)], [1, needsRenewal]),
  short(HOT_KEYS),
  short(HOT_KEYS),
  takesPermit,
];

interface Worker {
  index: number;
  child: Child;
  life: Life;
  loaded: Promise<unknown>;
}

/** The worker processes of a run, and the record of their calls. */
export class Crew {
  readonly calls: CallRecord[] = [];
  readonly skipped: number[] = [];
  readonly workers: Worker[] = [];
  private readonly everyone: Worker[] = [];
  private ambush: ((worker: Worker) => void) | undefined;

  constructor(
    private readonly settingsOf: (index: number) => StoreSettings,
    private readonly resource: Resource,
    private readonly seed: number,
  ) {
    process.once('exit', this.signalAll);
    for (let index = 0; index < WORKERS; index++) this.start(index);
  }

  /** Signals the next worker to read the resource, which is then between its read and its write. */
  async signalHolder(signal: NodeJS.Signals) {
    let caught: Worker;
    this.ambush = (worker) => {
      this.ambush = undefined;
      worker.life.killed = signal === 'SIGKILL';
      worker.child.process.kill(signal);
      caught = worker;
    };
    return until(() => caught, 60_000);
  }

  /** Resolves once `signalHolder` has found its holder. */
  ambushed() {
    return until(() => !this.ambush, 60_000);
  }

  /** With `waits`, the new worker connects only when it is sent `go`. */
  async replace({ index, child }: Worker, { waits = false } = {}) {
    await child.exited;
    return this.start(index, waits);
  }

  /** Asks the workers to close, and gives what shows that they did not do so cleanly. */
  async stop() {
    const running = ({ child }: Worker) => child.process.exitCode === null && !child.process.signalCode;
    for (const { child } of this.workers.filter(running)) child.send({ type: 'stop' });
    await until(() => !this.workers.some(running), 20_000).catch(() => undefined);
    await this.kill();
    return this.everyone.flatMap(({ index, life, child }) => [
      ...(life.killed || child.process.exitCode === 0
        ? []
        : [`worker ${index} did not exit cleanly by itself`]),
      ...(child.output ? [`worker ${index} printed: ${child.output}`] : []),
    ]);
  }

  async kill() {
    process.off('exit', this.signalAll);
    await Promise.all(this.workers.map(({ child }) => child.kill()));
  }

  /** For a run that is interrupted: a paused worker would not notice. */
  private readonly signalAll = () => this.workers.forEach(({ child }) => child.process.kill('SIGKILL'));

  private start(index: number, waits = false) {
    const seed = this.seed * 10_000 + this.everyone.length * CALLERS.length;
    const scripts = CALLERS.map((steps, caller) =>
      fc.sample(steps, { seed: seed + caller, numRuns: SCRIPT_LENGTH, unbiased: true }),
    );
    const settings = this.settingsOf(index);
    const child = new Child(join(__dirname, 'worker.ts'), { ...settings, scripts, waits });
    const life = { stalls: [], released: settings.released !== undefined };
    // Everything is recorded here, so the child's own list of messages would only grow.
    child.process.removeAllListeners('message');
    const loaded = new Promise((resolve) => child.process.once('message', resolve));
    const worker = (this.workers[index] = { index, child, life, loaded });
    this.everyone.push(worker);

    const open = new Map<number, CallRecord>();
    child.process.on('message', (message) => this.hear(worker, open, message));
    return worker;
  }

  private hear(worker: Worker, open: Map<number, CallRecord>, message) {
    const { life, child } = worker;
    const { type, id, keys, token } = message;
    // The worker may have been killed.
    const answer = (reply) => child.process.send({ id, reply }, () => undefined);
    if (type === 'ready') life.readyAt = message.at;
    if (type === 'stall') life.stalls.push(message.span);
    if (type === 'skipped') this.skipped.push(message.tick);
    if (type === 'write') answer(this.resource.write(keys, token, message.values));
    if (type === 'read') {
      this.ambush?.(worker);
      answer(this.resource.read(keys, token));
    }
    if (type !== 'call') return;
    if (open.has(id)) return void Object.assign(open.get(id), message.facts);
    open.set(id, { life, ...message.facts });
    this.calls.push(open.get(id));
  }
}
