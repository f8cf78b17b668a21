import { join } from 'node:path';
import fc from 'fast-check';
import { Child } from '../support/child.js';
import { until } from '../support/wait.js';
import { type CallRecord, KEYS, LEASE, type Life } from './history.js';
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
    work: fc.nat(20),
  });
const needsRenewal = fc.constant({ keys: [SLOW_KEY], mode: 'exclusive', work: LEASE * 1.3 });
/** The steps of each caller in a worker. Two keep clear of the long holds, so that faults always meet traffic. */
const CALLERS = [weighted([29, short(KEYS)], [1, needsRenewal]), short(HOT_KEYS), short(HOT_KEYS)];

interface Worker {
  index: number;
  child: Child;
  life: Life;
}

/** The worker processes of a run, and the record of their calls. */
export class Crew {
  readonly calls: CallRecord[] = [];
  readonly workers: Worker[] = [];
  private readonly everyone: Worker[] = [];
  private ambush: ((worker: Worker) => void) | undefined;

  constructor(
    private readonly settingsOf: (index: number) => object,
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

  async replace({ index, child }: Worker) {
    await child.exited;
    this.start(index);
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

  private start(index: number) {
    const seed = this.seed * 10_000 + this.everyone.length * CALLERS.length;
    const scripts = CALLERS.map((steps, caller) =>
      fc.sample(steps, { seed: seed + caller, numRuns: SCRIPT_LENGTH, unbiased: true }),
    );
    const child = new Child(join(__dirname, 'worker.ts'), { ...this.settingsOf(index), scripts });
    const worker = (this.workers[index] = { index, child, life: { stalls: [] } });
    this.everyone.push(worker);

    const open = new Map<number, CallRecord>();
    // Everything is recorded here, so the child's own list of messages would only grow.
    child.process.removeAllListeners('message');
    child.process.on('message', (message) => this.hear(worker, open, message));
  }

  private hear(worker: Worker, open: Map<number, CallRecord>, message) {
    const { life, child } = worker;
    const { type, id, keys, token } = message;
    // The worker may have been killed.
    const answer = (reply) => child.process.send({ id, reply }, () => undefined);
    if (type === 'ready') life.readyAt = message.at;
    if (type === 'stall') life.stalls.push(message.span);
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
