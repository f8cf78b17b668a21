import { setTimeout as sleep } from 'node:timers/promises';
import { systemClock } from '../../support/clock.js';
import { countDown } from '../../support/countdown.js';
import type { Advance, Replies } from '../operations.js';
import { EXCLUSIVE, STORE_TIMEOUT } from '../protocol.js';
import { StoreError } from '../store.js';
import type { Requests } from './requests.js';
import { ownKey } from './own-keys.js';
import { count, type Quorum } from './quorum.js';
import { readOf } from './queries.js';

type RecordReply = Replies['advance'];

/** Short enough that the other writers outwait one that has died. */
const WRITE_LEASE = STORE_TIMEOUT / 2;
const LONGEST_PAUSE = 20;

/**
 * Records on a majority. A server never changes the value of a version, so at most one writer gets a majority.
 * Writers that split the servers would all lose, so they write one at a time, under a lock,
 * unless they already hold one.
 */
export class Records {
  private writeLocks = 0;

  constructor(
    private readonly quorum: Quorum,
    private readonly requests: Requests,
    private readonly client: string,
  ) {}

  async advance(operation: Advance): Promise<RecordReply> {
    const written = operation.exclusive ? await this.write(operation) : undefined;
    if (written) return written;
    let timeIsUp = false;
    const cancel = countDown(systemClock, STORE_TIMEOUT, () => (timeIsUp = true));
    try {
      while (!timeIsUp && !this.quorum.closed) {
        const record = (await this.read(operation)) ?? (await this.writeUnderLock(operation));
        if (record) return record;
        await sleep(Math.random() * LONGEST_PAUSE);
      }
    } finally {
      cancel();
    }
    throw new StoreError('other writers of the record were in the way', {});
  }

  /** The outcome, if it is settled without a write. */
  private async read(operation: Advance): Promise<RecordReply | undefined> {
    return this.outcome(operation, await this.quorum.ask(readOf(operation.key)));
  }

  private async write(operation: Advance): Promise<RecordReply | undefined> {
    return this.outcome(operation, await this.quorum.ask(operation));
  }

  private async writeUnderLock(operation: Advance): Promise<RecordReply | undefined> {
    const lock = { key: ownKey(operation.key), id: `${this.client}.g${++this.writeLocks}` };
    const terms = { permits: EXCLUSIVE, lease: WRITE_LEASE, callers: 0, floor: 0, label: '' };
    try {
      if (!(await this.requests.acquire({ type: 'acquire', ...lock, ...terms })).granted) return undefined;
      return (await this.read(operation)) ?? (await this.write(operation));
    } finally {
      this.requests.release({ type: 'release', ...lock, token: 0, keep: 0, bar: 0 }).catch(() => undefined);
    }
  }

  /** The writer's own record if a majority has it, or else the record that is in its way, if any. */
  private outcome({ version, value }: Advance, replies: RecordReply[]): RecordReply | undefined {
    // The middle one, so that one wrong clock does not decide.
    const time = replies.map((each) => each.now).sort((a, b) => a - b)[(replies.length - 1) >> 1] as number;
    const isOwn = (record: RecordReply): boolean => record.version === version && record.value === value;
    if (version > 0 && count(replies, isOwn) >= this.quorum.size) return { version, value, now: time };

    const copies = (record: RecordReply): number => count(replies, (each) => each.value === record.value);
    const [newest] = replies
      .filter((record) => version === 0 || (record.version >= version && !isOwn(record)))
      .sort((a, b) => b.version - a.version || copies(b) - copies(a));
    return newest && { ...newest, now: time };
  }
}
