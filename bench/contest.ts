import { join } from 'node:path';
import { Cluster, Redis } from 'ioredis';
import { Pool } from './pool.js';
import type { Target } from './targets.js';
import { INTERFACES, isOurs, PLAIN, REDISSON, RELEASED, type Workload } from './workloads.js';

export interface Options {
  rounds: number;
  /** The length of a round. */
  ms: number;
  javaClassPath?: string;
  /** The file that the released package is imported from. */
  releasedEntry?: string;
}

/** A rate that is no more than this above the best so far has stopped rising. */
const STEADY = 1.05;
const MOST_WARM_UPS = 12;

export const quantile = (values: number[], q: number) =>
  values.toSorted((a, b) => a - b)[Math.floor(values.length * q)];
export const median = (values: number[]) => quantile(values, 0.5);

/** The contenders on one target, each in processes of its own. Only one of them runs at a time. */
export class Contest {
  private readonly pools = new Map<string, Pool>();
  private readonly data: Redis | Cluster;

  constructor(
    private readonly target: Target,
    readonly options: Options,
  ) {
    const { cluster, urls } = target.address;
    this.data = cluster ? new Cluster(urls) : new Redis(urls[0]);
  }

  /** Has callers loop until the rate stops rising. For a new process, that must be so three times in a row. */
  async warmUp(name: string, workload: Workload, tuning: object) {
    const isNew = this.pool(name).grow(workload.processes);
    const ms = name === REDISSON ? 1500 : Math.ceil(this.options.ms / (isNew ? 1.5 : 2));
    // New processes start at different times, so their first run says nothing.
    if (isNew) await this.run(name, workload, { ...tuning, rate: 0, ms: 1 });
    let [best, steady] = [0, 0];
    for (let runs = 0; runs < MOST_WARM_UPS && steady < (isNew ? 3 : 1); runs++) {
      const { rate } = await this.run(name, workload, { ...tuning, rate: 0, ms });
      steady = rate > 0 && rate <= best * STEADY ? steady + 1 : 0;
      best = Math.max(best, rate);
    }
  }

  /** One run of one contender. `changes` replace settings of the workload. Throws if an update was lost. */
  async run(
    name: string,
    { processes, settings }: Workload,
    changes: { ms: number; [name: string]: unknown },
  ) {
    await Promise.all([this.data.set('counter', 0), this.data.del('counters')]);
    const cpuBefore = await this.redisCpu();
    const reports = await this.pool(name).run(processes, { ...settings, ...changes });
    const cpu = (await this.redisCpu()) - cpuBefore;
    const sum = (figure: (report) => number) => reports.reduce((total, each) => total + figure(each), 0);

    const counters = [await this.data.get('counter'), ...(await this.data.hvals('counters'))];
    const writes = sum((report) => report.writes);
    const lost = counters.reduce((left, counter) => left - Number(counter), writes);
    if (lost !== 0) throw new Error(`${name} lost ${lost} of ${writes} updates.`);
    return {
      rate: sum(({ calls, ms }) => (calls * 1000) / ms),
      /** Microseconds for each call, the body's commands included. */
      redisCpu: (cpu * 1e6) / sum(({ calls }) => calls),
      durations: reports.flatMap(({ durations = [] }) => durations) as number[],
      overloaded: reports.some(({ overloaded }) => overloaded),
    };
  }

  /** Ends all processes, and frees the locks that they may have held. Later runs start new ones. */
  async reset() {
    await Promise.all([...this.pools.values()].map((pool) => pool.close()));
    // A replica refuses, and follows its primary.
    await Promise.allSettled(this.target.servers.map((server) => server.flushall()));
  }

  async close() {
    await this.reset();
    this.data.disconnect();
  }

  private async redisCpu() {
    const text = (await Promise.all(this.target.servers.map((server) => server.info('cpu')))).join('\n');
    const times = [...text.matchAll(/^used_cpu_(?:sys|user):([\d.]+)/gm)];
    return times.reduce((total, [, seconds]) => total + Number(seconds), 0);
  }

  private pool(name: string) {
    if (!this.pools.has(name)) this.pools.set(name, new Pool(this.command(name)));
    return this.pools.get(name);
  }

  private command(name: string) {
    const { address, plain } = this.target;
    const { javaClassPath, releasedEntry } = this.options;
    if (name === REDISSON)
      return ['java', '-cp', javaClassPath, join(__dirname, 'redisson/Worker.java'), address.urls[0]];
    const ours = {
      entry: name === RELEASED ? releasedEntry : undefined,
      variant: INTERFACES.includes(name) ? name : undefined,
      target: name === PLAIN ? plain : address,
    };
    const contender = isOurs(name) ? { ours } : { peer: name };
    return [
      process.execPath,
      join(__dirname, 'worker.mjs'),
      JSON.stringify({ ...contender, target: address }),
    ];
  }
}
