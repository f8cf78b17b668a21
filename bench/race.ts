import { join } from 'node:path';
import { Cluster, Redis } from 'ioredis';
import { Pool } from './pool.js';
import type { Target } from './targets.js';
import { candidateSettings, REDISSON, type Workload } from './workloads.js';

export interface Result {
  name: string;
  /** Its best settings. */
  tuning?: { retry: number; pipelining: string };
  /** Calls a second: the median of the rounds, and their range. */
  rate: number;
  lowest: number;
  highest: number;
  /** Milliseconds. */
  p99: number;
  /** Microseconds of Redis CPU for each call, the body's commands included. */
  redisCpu: number;
}

const quantile = (values: number[], q: number) =>
  values.toSorted((a, b) => a - b)[Math.floor(values.length * q)];
export const median = (values: number[]) => quantile(values, 0.5);

/** Runs contenders against each other on one target: each in its own processes, and in turns. */
export class Race {
  private readonly pools = new Map<string, Pool>();
  private readonly data;

  constructor(
    private readonly target: Target,
    private readonly options: { rounds: number; ms: number; javaClassPath?: string },
  ) {
    this.data = target.address.cluster ? new Cluster(target.address.urls) : new Redis(target.address.urls[0]);
  }

  async run(workload: Workload): Promise<Result[]> {
    const ours = ['ours', ...(workload.variants ?? []).map((variant) => `ours:${variant}`)];
    const peers = workload.peers.filter((peer) => peer !== REDISSON || this.options.javaClassPath);
    const entries = [];
    for (const name of [...ours, ...peers]) {
      const candidates = candidateSettings(name, workload);
      const trials = [];
      // Also warms each up on this workload. The first is tried again, since it had the cold start.
      for (const tuning of [candidates[0], ...candidates]) {
        const ms = name === REDISSON ? 3000 : Math.round(this.options.ms / 3);
        trials.push({ tuning, ...(await this.round(name, workload, tuning, ms)) });
      }
      entries.push({ name, tuning: trials.toSorted((a, b) => b.rate - a.rate)[0].tuning, rounds: [] });
    }
    for (let round = 0; round < this.options.rounds; round++) {
      for (const { name, tuning, rounds } of entries)
        rounds.push(await this.round(name, workload, tuning, this.options.ms));
    }
    return entries.map(({ name, tuning, rounds }) => {
      const [rates, p99s, cpus] = ['rate', 'p99', 'redisCpu'].map((figure) =>
        rounds.map((each) => each[figure]),
      );
      const range = { lowest: Math.min(...rates), highest: Math.max(...rates) };
      return { name, tuning, rate: median(rates), ...range, p99: median(p99s), redisCpu: median(cpus) };
    });
  }

  async close() {
    this.data.disconnect();
    await Promise.all([...this.pools.values()].map((pool) => pool.close()));
  }

  private async round(name: string, { processes, settings }: Workload, tuning: object, ms: number) {
    await this.data.set('counter', 0);
    const pool = this.pool(name);
    await pool.warm(processes, { ...settings, ...tuning });
    await this.data.set('counter', 0);
    const cpuBefore = await this.redisCpu();
    const reports = await pool.run(processes, { ...settings, ...tuning, ms });
    const sum = (figure: string) => reports.reduce((total, report) => total + report[figure], 0);
    const redisCpu = (((await this.redisCpu()) - cpuBefore) * 1e6) / sum('calls');

    const lost = sum('writes') - Number(await this.data.get('counter'));
    if (lost !== 0) throw new Error(`${name} lost ${lost} of ${sum('writes')} updates.`);
    const rate = (sum('calls') * 1000) / Math.max(...reports.map((report) => report.ms));
    return {
      rate,
      redisCpu,
      p99: quantile(
        reports.flatMap(({ waits }) => waits),
        0.99,
      ),
    };
  }

  private async redisCpu() {
    const text = (await Promise.all(this.target.servers.map((server) => server.info('cpu')))).join('\n');
    return [...text.matchAll(/^used_cpu_(?:sys|user):([\d.]+)/gm)].reduce(
      (total, [, value]) => total + Number(value),
      0,
    );
  }

  private pool(name: string) {
    const [library, variant] = name.split(':');
    const { address } = this.target;
    const java = [
      'java',
      '-cp',
      this.options.javaClassPath,
      join(__dirname, 'redisson/Worker.java'),
      address.urls[0],
    ];
    const node = [
      process.execPath,
      join(__dirname, 'worker.mjs'),
      JSON.stringify({ library, variant, target: address }),
    ];
    if (!this.pools.has(name))
      this.pools.set(name, name === REDISSON ? new Pool(java, 20_000) : new Pool(node, 1000));
    return this.pools.get(name);
  }
}
