import { now } from '../../support/clock.js';
import type { Acquire, Release, Renew, Replies } from '../operations.js';
import { STORE_TIMEOUT } from '../protocol.js';
import { elect } from './election.js';
import type { Quorum } from './quorum.js';
import { Request } from './request.js';

/** The requests of one connection that wait or hold. Each is forgotten when the engine is done with it. */
export class Requests {
  private readonly byId = new Map<string, Request>();

  constructor(private readonly quorum: Quorum) {}

  async acquire(operation: Acquire): Promise<Replies['acquire']> {
    const { id, callers, lease } = operation;
    const request = this.open(operation, lease);
    const startedAt = now();
    const reply = await elect(request, operation);
    // No release follows a single try that is refused. After a slow or undecided answer, the engine may ask again.
    if (!reply.granted && callers === 0) {
      if (reply.retryIn > 0 && now() - startedAt < STORE_TIMEOUT / 2) this.byId.delete(id);
      else request.later(STORE_TIMEOUT, () => this.byId.delete(id));
    }
    return reply;
  }

  renew(operation: Renew): Promise<number> {
    return this.byId.get(operation.id)?.renew(operation) ?? Promise.resolve(0);
  }

  async release(operation: Release): Promise<number> {
    const request = this.open(operation, 0);
    try {
      const token = await request.release(operation);
      this.byId.delete(operation.id);
      return token;
    } catch (error) {
      // The engine tries again for as long as the grant could last.
      request.later(request.lease + STORE_TIMEOUT, () => this.byId.delete(operation.id));
      throw error;
    }
  }

  get(id: string): Request | undefined {
    return this.byId.get(id);
  }

  spreadAfresh(): void {
    for (const request of this.byId.values()) request.spreadAfresh();
  }

  close(): void {
    for (const request of this.byId.values()) request.begin();
    this.byId.clear();
  }

  private open(operation: Acquire | Release, lease: number): Request {
    let request = this.byId.get(operation.id);
    if (!request) this.byId.set(operation.id, (request = new Request(this.quorum, operation, lease)));
    return request;
  }
}
