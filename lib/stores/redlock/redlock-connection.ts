import { toError } from '../../errors.js';
import type { Operation, Reply } from '../operations.js';
import { STORE_TIMEOUT } from '../protocol.js';
import {
  type Answer,
  type LockStore,
  type StoreConnection,
  type StoreContext,
  StoreError,
} from '../store.js';
import { Claims } from './claims.js';
import { Member } from './member.js';
import { isOwnKey, ownKey } from './own-keys.js';
import { Quorum } from './quorum.js';
import { Records } from './records.js';
import { requestIdOf } from './seat.js';
import { inspect, ping, revoke, scan } from './survey.js';

/** One app's connections to all the servers, whose replies it combines into one. */
export class RedlockConnection implements StoreConnection {
  private readonly quorum: Quorum;
  private readonly claims: Claims;
  private readonly records: Records;
  /** Set for good once two servers turn out to be one. */
  private refusal: StoreError | undefined;

  constructor(
    stores: readonly LockStore[],
    private readonly context: StoreContext,
  ) {
    this.quorum = new Quorum(stores.map((store, index) => this.connect(store, index)));
    this.claims = new Claims(this.quorum);
    this.records = new Records(this.quorum, this.claims, context.client);
    for (const member of this.quorum.members) this.lookForTwin(member);
  }

  execute(operations: readonly Operation[], answer: Answer): void {
    operations.forEach((operation, index) => {
      void this.apply(operation).then(
        (reply) => answer(index, reply),
        (error) => answer(index, toError(error)),
      );
    });
  }

  ping(): Promise<void> {
    return this.unlessRefused(async () => void (await ping(this.quorum)));
  }

  async *scan(kind: 'lock' | 'record', keyPrefix: string): AsyncIterable<string[]> {
    for await (const page of scan(this.quorum, kind, keyPrefix)) yield page.filter((key) => !isOwnKey(key));
  }

  async close(): Promise<void> {
    this.quorum.closed = true;
    this.claims.close();
    await Promise.all(this.quorum.members.map((member) => member.close()));
  }

  private apply(operation: Operation): Promise<Reply> {
    switch (operation.type) {
      case 'acquire':
        return this.unlessRefused(() => this.claims.acquire(operation));
      case 'renew':
        return this.unlessRefused(() => this.claims.renew(operation));
      case 'release':
        return this.claims.release(operation);
      case 'revoke':
        return revoke(this.quorum, operation);
      case 'inspect':
        return inspect(this.quorum, operation.key);
      case 'advance':
        return this.unlessRefused(() => this.records.advance(operation));
    }
  }

  private async unlessRefused<T>(work: () => Promise<T>): Promise<T> {
    const result = this.refusal ? undefined : await work();
    if (this.refusal) throw this.refusal;
    return result as T;
  }

  private connect(store: LockStore, index: number): Member {
    const { listener } = this.context;
    const connection = store.connect({
      ...this.context,
      listener: {
        wake: (key, seatId = '') => {
          const id = requestIdOf(seatId);
          const claim = this.claims.get(id);
          if (claim?.won) claim.spread();
          else listener.wake(key, id);
        },
        revoked: (key) => listener.revoked(key),
        resumed: () => {
          this.lookForTwin(member);
          this.claims.spreadAfresh();
          listener.resumed();
        },
        reset: () => listener.reset(),
      },
    });
    const member = new Member(index, connection);
    return member;
  }

  /** One server under two names would vote twice. Each gets a brief record of its number, and shows the first. */
  private lookForTwin(member: Member): void {
    const value = String(member.index + 1);
    member
      .ask({ type: 'advance', key: ownKey(this.context.client), version: 1, value, ttl: STORE_TIMEOUT })
      .then(
        (record) => {
          if (record.value === value) return;
          this.refusal ??= new StoreError(sameServer(Number(record.value), member.index + 1), {
            permanent: true,
          });
        },
        () => undefined,
      );
  }
}

export function sameServer(...numbers: [number, number]): string {
  return (
    `RedlockStore's servers ${Math.min(...numbers)} and ${Math.max(...numbers)} are the same Redis, ` +
    'which would vote twice. List independent servers, each once.'
  );
}
