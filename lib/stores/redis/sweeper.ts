import type { Redis } from 'ioredis';
import { systemClock, type Timer } from '../../support/clock.js';
import type { Operation, Reply } from '../operations.js';
import { ignoreReply, isReply } from './failures.js';
import type { Job } from './job.js';
import type { KeyNames } from './key-names.js';

/** How many keys of the server one step looks at, and how many of ours go in one script. */
const PAGE = 1000;
const BATCH = 100;
/** Pauses after a step: when a tenth of its page had expired, when less had, and at the end of a pass. */
const SHORT_PAUSE = 50;
const PAUSE = 1000;
const LONG_PAUSE = 10_000;
/** How long the place in a pass is kept when no process is running. */
const CURSOR_LIFE = 86_400_000;

export interface SweeperSettings {
  readonly names: KeyNames;
  /** The connection to the server, while it is ready. */
  client(): Redis | undefined;
  /** The name of a key on this server that every process agrees on, if there is one. */
  cursorName(): string | undefined;
  /** Runs operations whose keys may be in different slots. */
  execute(job: Job): void;
}

/**
 * Deletes the locks and records without a TTL that have expired on one server. It only frees memory: whoever reads
 * such a key goes by the deadline inside it.
 *
 * It scans the server a page at a time and reads each key of ours, which makes the script delete it if it is due.
 * All processes share one cursor, so the cost does not grow with their number, and a pass outlives a deploy.
 */
export class Sweeper {
  private timer: Timer | undefined;
  private stopped = false;
  /** Stands in for the shared cursor when the server is too full to store that, or has evicted it. */
  private cursor = '0';

  constructor(private readonly settings: SweeperSettings) {}

  /** Does nothing if it has started already. */
  start(): void {
    if (!this.timer) this.stepAfter(PAUSE);
  }

  stop(): void {
    this.stopped = true;
    this.timer?.cancel();
  }

  private stepAfter(pause: number): void {
    if (this.stopped) return;
    // A little later than due, and not at the same moment as other processes.
    this.timer = systemClock.setTimer(pause * (1.1 + Math.random() / 5), () => {
      this.step().then(
        (next) => this.stepAfter(next),
        () => this.stepAfter(LONG_PAUSE),
      );
    });
    this.timer.keepAlive(false);
  }

  /** Gives the time until the next step. */
  private async step(): Promise<number> {
    const [client, cursorName] = [this.settings.client(), this.settings.cursorName()];
    if (!client || cursorName === undefined) return PAUSE;
    // The cursor's TTL is CURSOR_LIFE when the next step is due. A user who may not read it keeps its own pace.
    const [shared, ttl = 0] = await Promise.all([
      client.get(cursorName),
      client.pttl(cursorName).catch(ignoreReply),
    ]);
    if (ttl > CURSOR_LIFE) return Math.max(ttl - CURSOR_LIFE, PAUSE);

    const page = await this.scan(client, shared ?? this.cursor);
    let deleted = 0;
    for (let start = 0; start < page.length; start += BATCH) {
      deleted += await this.read(page.slice(start, start + BATCH));
    }
    const ended = this.cursor === '0';
    const pause = deleted >= PAGE / 10 ? SHORT_PAUSE : ended ? LONG_PAUSE : PAUSE;
    const worthSharing = !ended || deleted < page.length;
    const stored =
      worthSharing &&
      (await client.set(cursorName, this.cursor, 'PX', CURSOR_LIFE + pause).catch(() => null));
    if (!stored && shared !== null) await client.del(cursorName);
    return pause;
  }

  /** Moves the cursor on by a page, and gives an operation that reads each key of ours there. */
  private async scan(client: Redis, cursor: string): Promise<Operation[]> {
    const { names } = this.settings;
    let page: string[];
    try {
      // The pattern for all locks matches the records too.
      [this.cursor, page] = await client.scan(cursor, 'MATCH', names.pattern('lock', ''), 'COUNT', PAGE);
    } catch (error) {
      // A proxy may not know a cursor any more after its shards have changed.
      if (!isReply(error) || cursor === '0') throw error;
      return this.scan(client, '0');
    }
    return page.flatMap((name): Operation[] => {
      const [lock, record] = [names.key('lock', name), names.key('record', name)];
      if (record !== undefined) return [{ type: 'advance', key: record, version: 0, value: '', ttl: 0 }];
      return lock === undefined ? [] : [{ type: 'inspect', key: lock }];
    });
  }

  /** Gives how many of the keys held nothing any more. */
  private read(operations: Operation[]): Promise<number> {
    return new Promise((resolve) => {
      let [unanswered, empty] = [operations.length, 0];
      this.settings.execute({
        operations,
        answer(_, outcome) {
          if (isEmpty(outcome)) empty++;
          if (--unanswered === 0) resolve(empty);
        },
      });
    });
  }
}

function isEmpty(outcome: Reply | Error): boolean {
  if (typeof outcome !== 'object') return false;
  return 'version' in outcome ? outcome.version === 0 : 'holders' in outcome && outcome.holders.length === 0;
}
