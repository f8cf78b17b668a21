import { toError } from '../../errors.js';
import { now } from '../../support/clock.js';
import { Backlog, type DocumentBatch } from '../document/backlog.js';
import type { DocumentKind } from '../document/document.js';
import type { Operation } from '../operations.js';
import { STORE_TIMEOUT } from '../protocol.js';
import {
  type Answer,
  type StoreConnection,
  type StoreContext,
  StoreError,
  type StoreFailure,
} from '../store.js';
import type { Backend, Change, Inbox } from './backend.js';
import { Messages } from './messages.js';
import { Reader, type Reading } from './metadata.js';
import { documentName, keyOf, nameStarts, PRIORITIES } from './names.js';
import { type Contention, isRefusal, type Plan, planLock, planRecord } from './plan.js';
import { Priority } from './priority.js';
import { StampAges } from './stamp-ages.js';
import { Sweeper } from './sweeper.js';

/** So that a batch is answered in time even after the longest pause. */
const JAMMED_AFTER = STORE_TIMEOUT * 0.4;

/** A batch on its way from the read to the write. */
interface Attempt {
  batch: DocumentBatch;
  priority: Priority;
  plan: Plan;
  change: Change | undefined;
  /** It does more than wait for the lock. */
  forHolder: boolean;
}

/** Applies operations by reading their keys' documents, and writing them back unless somebody else was faster. */
export class ConsensusConnection implements StoreConnection {
  private readonly backend: Backend;
  private readonly reader: Reader;
  private readonly sweeper: Sweeper;
  private readonly messages: Messages;
  private readonly ages = new StampAges();
  private readonly backlog = new Backlog((batches) => this.work(batches), { documents: 50, concurrency: 8 });

  constructor(
    private readonly context: StoreContext,
    openBackend: (inbox: Inbox) => Backend,
  ) {
    // The sweeper's read connects again, and finds out whether the server has lost its data.
    this.messages = new Messages(context, () => this.sweeper.runSoon());
    this.backend = openBackend(this.messages);
    this.reader = new Reader(this.backend, () => context.listener.reset());
    this.sweeper = new Sweeper(this.backend, this.reader, this.ages);
  }

  get deliversHints(): boolean {
    return this.messages.isWatched;
  }

  execute(operations: readonly Operation[], answer: Answer): void {
    this.backlog.execute(operations, answer);
  }

  async ping(): Promise<void> {
    await this.reader.read([]);
  }

  async *scan(kind: DocumentKind, keyPrefix: string): AsyncIterable<readonly string[]> {
    for (const start of nameStarts(kind, keyPrefix))
      for await (const names of this.backend.list(start)) yield names.map(keyOf);
  }

  scanPrefixes(): AsyncIterable<readonly string[]> {
    return this.backend.prefixesWithLocks();
  }

  async close(): Promise<void> {
    this.sweeper.stop();
    await this.messages.allSent();
    await this.backend.close();
  }

  private async work(batches: DocumentBatch[]): Promise<void> {
    const names = batches.flatMap(({ kind, key }) => {
      const name = documentName(kind, key);
      return [name, PRIORITIES + name];
    });
    const reading = await this.reader.read(names).catch((error) => Promise.reject(untouched(error)));
    const prepared = await Promise.all(
      batches.map((batch, index) =>
        this.prepare(batch, names, 2 * index, reading).catch((error) => batch.settle(untouched(error))),
      ),
    );

    const attempts = prepared.filter((attempt) => attempt !== undefined);
    this.finish(attempts.filter(({ change }) => !change));
    const writers: Attempt[] = [];
    for (const attempt of attempts.filter(({ change }) => change)) {
      const { batch, priority, forHolder } = attempt;
      if (priority.mustGiveWay(forHolder)) batch.retry(priority.pause(forHolder, now() - reading.sentAt));
      else writers.push(attempt);
    }

    const applied = await this.backend.write(writers.map(({ change }) => change as Change));
    this.finish(writers.filter((_, index) => applied[index]));
    const took = now() - reading.sentAt;
    const tryAgain = async ({ batch, priority, forHolder }: Attempt): Promise<void> =>
      batch.retry((await priority.request(forHolder, took)) ? 0 : priority.pause(forHolder, took));
    await Promise.all(writers.filter((_, index) => !applied[index]).map(tryAgain));
  }

  /** The document is at `index` of `names`, and the request for priority on it comes next. */
  private async prepare(
    batch: DocumentBatch,
    names: string[],
    index: number,
    reading: Reading,
  ): Promise<Attempt> {
    const { ages, backend } = this;
    const [name, priorityName] = names.slice(index) as [string, string];
    const [over, priorityEntry] = reading.snapshot.entries.slice(index);
    const priority = new Priority(
      batch,
      { name: priorityName, entry: priorityEntry },
      { backend, client: this.context.client, ages },
    );
    const plan =
      batch.kind === 'record'
        ? planRecord(batch, over?.text, reading)
        : await planLock(batch, over?.text, { reading, ages, contention: contentionOf(batch, priority) });
    const metadata = over ? undefined : reading.metadataEntry;
    const change = plan.text === undefined ? undefined : { name, over, text: plan.text, metadata };
    return { batch, priority, plan, change, forHolder: !plan.outcomes.every(isRefusal) };
  }

  private finish(attempts: Attempt[]): void {
    const hints = attempts.flatMap(({ batch: { key }, plan }) =>
      plan.hints.map((hint) => ({ ...hint, key })),
    );
    for (const { batch, plan } of attempts) batch.settle(plan.outcomes);
    this.messages.send(hints, this.backend);
    for (const { priority } of attempts) priority.withdraw();
  }
}

function contentionOf({ retries, since }: DocumentBatch, priority: Priority): Contention {
  if (retries > 0 && !priority.isOwn && now() - since > JAMMED_AFTER) return 'jammed';
  return retries > 0 || priority.isTaken ? 'some' : 'none';
}

function untouched(error: unknown): StoreError {
  const { message, permanent = false, cause }: StoreFailure = toError(error);
  return new StoreError(message, { untouched: true, permanent, cause });
}
