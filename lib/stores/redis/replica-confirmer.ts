import type { Redis } from 'ioredis';
import type { Operation, Replies, Reply } from '../operations.js';
import { StoreError } from '../store.js';
import type { ClientFactory } from './client-factory.js';
import { decodeReply } from './codec.js';
import { explain, isDemotion, isWithheld } from './failures.js';
import { Link } from './link.js';
import type { ReplicaCensus } from './replica-census.js';
import { failAll, isScriptMissing, type Job, type Script } from './script.js';

/** A write may sit through one round and then its own, and both must fit in the store timeout. */
const WAIT_TIMEOUT = 700;

/** Writes whose answers are held back. `operations` repeat them, and `replies` are the answers. */
interface Claim extends Job {
  readonly replies: readonly Reply[];
}

/**
 * Holds back the answers to grants, renewals and record writes until the replicas have them.
 *
 * WAIT blocks its connection and covers only the writes made on it. So the operations run on the main connection,
 * in order and never blocked, and those that count are written once more here, followed by one WAIT for them all.
 * The repeat also proves that both connections lead to the same data.
 */
export class ReplicaConfirmer {
  private readonly link: Link;
  private claims: Claim[] = [];
  private busy = false;
  private fellShort = false;

  constructor(
    clients: ClientFactory,
    private readonly script: Script,
    private readonly census: ReplicaCensus,
  ) {
    this.link = new Link(clients);
  }

  /** Answers each operation of a job that has run: at once, or when the replicas have it. */
  answer({ operations, answer, asking }: Job, raw: readonly unknown[]): void {
    const held: { index: number; repeat: Operation; reply: Reply }[] = [];
    operations.forEach((operation, index) => {
      const reply = decodeReply(operation, raw[index]);
      const repeat = reply instanceof Error ? undefined : repeatOf(operation, reply);
      if (repeat) held.push({ index, repeat, reply: reply as Reply });
      else answer(index, reply);
    });
    if (held.length === 0) return;
    this.claims.push({
      operations: held.map(({ repeat }) => repeat),
      replies: held.map(({ reply }) => reply),
      answer: (position, outcome) => answer(held[position]?.index as number, outcome),
      asking,
    });
    if (!this.busy) void this.work();
  }

  /** Rejects if the replicas fell short last time, and still do. */
  async ping(): Promise<void> {
    if (this.fellShort && this.census.required > 0) await this.wait(await this.link.open());
  }

  /** The primary may be elsewhere now. */
  reconnect(): void {
    this.link.drop();
  }

  close(): Promise<void> {
    return this.link.close();
  }

  private async work(): Promise<void> {
    this.busy = true;
    // The other replies of the same read from the socket can then share the round.
    await Promise.resolve();
    while (this.claims.length > 0) {
      const claims = this.claims;
      this.claims = [];
      try {
        await this.confirm(this.link.ready ?? (await this.link.open()), claims, false);
      } catch (error) {
        const failure = explain(error, false);
        for (const claim of claims) failAll(claim, failure);
      }
    }
    this.busy = false;
  }

  private async confirm(client: Redis, claims: Claim[], inFull: boolean): Promise<void> {
    client.stream.cork();
    const repeats = Promise.allSettled(claims.map((claim) => this.script.call(client, claim, inFull)));
    const replicated = this.wait(client);
    client.stream.uncork();
    const [results] = await Promise.all([repeats, replicated]);
    // A repeat that is sent again needs a WAIT after it again.
    if (results.some((result) => result.status === 'rejected' && isScriptMissing(result.reason))) {
      return this.confirm(client, claims, true);
    }
    results.forEach((result, index) => {
      const claim = claims[index] as Claim;
      if (result.status === 'rejected') failAll(claim, this.script.failure(result.reason, false));
      else this.settle(client, claim, result.value);
    });
  }

  private settle(client: Redis, { operations, replies, answer }: Claim, raw: unknown[]): void {
    operations.forEach((repeat, index) => {
      const reply = replies[index] as Reply;
      if (stands(repeat, decodeReply(repeat, raw[index]))) return answer(index, reply);
      // A renewal may just have been overtaken by its release. A new grant that is gone points to another server.
      if (typeof reply === 'object') this.link.drop(client);
      answer(index, new StoreError('a write was gone before the replicas had it', {}));
    });
  }

  private async wait(client: Redis): Promise<void> {
    const { required } = this.census;
    let count: number;
    try {
      count = await client.wait(required, WAIT_TIMEOUT);
    } catch (error) {
      if (isDemotion(error)) this.link.drop(client);
      if (!isWithheld(error)) throw error;
      if (this.census.doWithoutWait()) return;
      throw new StoreError('The replicas option needs WAIT, which this server does not allow.', {
        permanent: true,
      });
    }
    this.fellShort = count < required;
    if (this.fellShort)
      throw new StoreError(`only ${count} of ${required} replicas confirmed the write in time`, {});
  }
}

/** An operation that writes again what `operation` wrote, if that must survive a failover. */
function repeatOf(operation: Operation, reply: Reply): Operation | undefined {
  switch (operation.type) {
    case 'acquire': {
      const outcome = reply as Replies['acquire'];
      if (!outcome.granted) return undefined;
      const { key, id, permits, lease, label } = operation;
      return { type: 'renew', key, id, permits, lease, token: outcome.token, restore: false, label };
    }
    case 'renew':
      return operation.lease > 0 && reply !== 0 ? { ...operation, restore: false } : undefined;
    case 'advance': {
      const { version, value } = reply as Replies['advance'];
      return version > 0 && version === operation.version && value === operation.value
        ? operation
        : undefined;
    }
    default:
      return undefined;
  }
}

/** Whether a repeat found what it was to write again. */
function stands(repeat: Operation, outcome: Reply | Error): boolean {
  if (outcome instanceof Error) return false;
  if (repeat.type !== 'advance') return outcome !== 0;
  const { version, value } = outcome as Replies['advance'];
  return version > repeat.version || value === repeat.value;
}
