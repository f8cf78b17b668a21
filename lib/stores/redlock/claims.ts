import { now } from '../../support/clock.js';
import type { Acquire, Release, Renew, Replies } from '../operations.js';
import { STORE_TIMEOUT } from '../protocol.js';
import { Claim, Superseded } from './claim.js';
import { elect } from './election.js';
import type { Quorum } from './quorum.js';

/** The requests of one connection that wait or hold. Each is forgotten when the engine is done with it. */
export class Claims {
  private readonly claims = new Map<string, { claim: Claim; lease: number }>();

  constructor(private readonly quorum: Quorum) {}

  async acquire(operation: Acquire): Promise<Replies['acquire']> {
    const { id, callers, lease } = operation;
    const { claim } = this.open(operation, lease);
    const startedAt = now();
    try {
      const reply = await elect(claim, operation);
      // No release follows a single try that is refused. After a slow answer, though, the engine may ask again.
      if (!reply.granted && callers === 0) {
        if (now() - startedAt < STORE_TIMEOUT / 2) this.claims.delete(id);
        else claim.later(STORE_TIMEOUT, () => this.claims.delete(id));
      }
      return reply;
    } catch (error) {
      if (!(error instanceof Superseded)) for (const seat of claim.seats) seat.undo();
      throw error;
    }
  }

  async renew(operation: Renew): Promise<number> {
    return (await this.claims.get(operation.id)?.claim.renew(operation)) ?? 0;
  }

  async release(operation: Release): Promise<number> {
    const { claim, lease } = this.open(operation, 0);
    try {
      const token = await claim.release(operation);
      this.claims.delete(operation.id);
      return token;
    } catch (error) {
      // The engine tries again for as long as the grant could last.
      claim.later(lease + STORE_TIMEOUT, () => this.claims.delete(operation.id));
      throw error;
    }
  }

  get(id: string): Claim | undefined {
    return this.claims.get(id)?.claim;
  }

  spreadAfresh(): void {
    for (const { claim } of this.claims.values()) claim.spreadAfresh();
  }

  close(): void {
    for (const { claim } of this.claims.values()) claim.begin();
    this.claims.clear();
  }

  private open({ key, id }: Acquire | Release, lease: number): { claim: Claim; lease: number } {
    const entry = this.claims.get(id) ?? { claim: new Claim(this.quorum, key, id), lease };
    this.claims.set(id, entry);
    return entry;
  }
}
