import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../../support/clock.js';
import { toError } from '../../errors.js';
import { Backlog, type Job } from '../document/backlog.js';
import type { DocumentKind } from '../document/document.js';
import type { Operation } from '../operations.js';
import { clientOf } from '../protocol.js';
import { deliverHint, type Hint } from '../rules/hint.js';
import {
  type Answer,
  type StoreConnection,
  type StoreContext,
  StoreError,
  type StoreFailure,
} from '../store.js';
import type { Backend, Change, Inbox } from './backend.js';
import { LedgerReader } from './ledger.js';
import { documentName, keyOf } from './names.js';
import { type Plan, plan } from './plan.js';
import { Sightings } from './sightings.js';
import { Sweeper } from './sweeper.js';

const LONGEST_BACK_OFF = 30;

type News = Hint & {
  key: string;
};

/** Applies operations by reading their keys' documents, and writing them back unless somebody else was faster. */
export class ConsensusConnection implements StoreConnection, Inbox {
  private readonly backend: Backend;
  private readonly reader: LedgerReader;
  private readonly sweeper: Sweeper;
  private readonly sightings = new Sightings();
  private readonly backlog = new Backlog((jobs) => this.work(jobs), { documents: 50, concurrency: 8 });

  constructor(
    private readonly context: StoreContext,
    openBackend: (inbox: Inbox) => Backend,
  ) {
    this.backend = openBackend(this);
    this.reader = new LedgerReader(this.backend, () => context.listener.reset());
    this.sweeper = new Sweeper(this.backend, this.reader, this.sightings);
  }

  execute(operations: readonly Operation[], answer: Answer): void {
    this.backlog.execute(operations, answer);
  }

  async ping(): Promise<void> {
    await this.reader.read([]);
  }

  async *scan(kind: DocumentKind, keyPrefix: string): AsyncIterable<readonly string[]> {
    for await (const names of this.backend.list(documentName(kind, keyPrefix))) yield names.map(keyOf);
  }

  close(): Promise<void> {
    this.sweeper.stop();
    return this.backend.close();
  }

  received(text: string): void {
    try {
      const { format, news } = JSON.parse(text) as { format: number; news: News[] };
      if (format === 1) return this.hear(news);
    } catch {
      // Whatever it meant, asking again finds it out.
    }
    this.missed();
  }

  missed(): void {
    this.context.listener.resumed();
  }

  private async work(jobs: Job[]): Promise<void> {
    for (let conflicts = 0; ; conflicts++) {
      jobs = await this.attempt(jobs);
      if (jobs.length === 0) return;
      // Waiters make way, so that a crowd of them cannot keep a holder from renewing or releasing.
      if (conflicts > 0 && jobs.every(({ operations }) => operations.every(({ type }) => type === 'acquire')))
        await sleep(Math.random() * Math.min(2 ** conflicts, LONGEST_BACK_OFF));
      if (jobs.every(({ deadline }) => deadline < now()))
        throw new StoreError('too many processes are changing one key', { untouched: true });
    }
  }

  /** Settles the jobs that it can, and gives those that lost a race. */
  private async attempt(jobs: Job[]): Promise<Job[]> {
    const names = jobs.map(({ kind, key }) => documentName(kind, key));
    const reading = await this.reader.read(names).catch((error) => Promise.reject(untouched(error)));
    const writes: { job: Job; planned: Plan; change: Change }[] = [];
    const prepare = async (job: Job, index: number): Promise<void> => {
      const over = reading.snapshot.entries[index];
      const planned = await plan(job, over?.text, reading, this.sightings);
      if (planned.text === undefined) return job.settle(planned.outcomes);
      const ledger = over ? undefined : reading.ledgerEntry;
      writes.push({
        job,
        planned,
        change: { name: names[index] as string, over, text: planned.text, ledger },
      });
    };
    await Promise.all(jobs.map((job, index) => prepare(job, index).catch((e) => job.settle(untouched(e)))));

    const applied = await this.backend.write(writes.map(({ change }) => change));
    const done = writes.filter((_, index) => applied[index]);
    for (const { job, planned } of done) job.settle(planned.outcomes);
    this.spread(done.flatMap(({ job, planned }) => planned.hints.map((hint) => ({ ...hint, key: job.key }))));
    return writes.filter((_, index) => !applied[index]).map(({ job }) => job);
  }

  private spread(all: News[]): void {
    for (const client of new Set(all.map(({ id }) => clientOf(id)))) {
      const news = all.filter(({ id }) => clientOf(id) === client);
      if (client === this.context.client) this.hear(news);
      else this.backend.tell(client, JSON.stringify({ format: 1, news })).catch(() => undefined);
    }
  }

  private hear(news: News[]): void {
    const { listener } = this.context;
    for (const hint of news) deliverHint(listener, hint.key, hint, false);
  }
}

function untouched(error: unknown): StoreError {
  const { message, permanent = false, cause }: StoreFailure = toError(error);
  return new StoreError(message, { untouched: true, permanent, cause });
}
