import type { Redis } from 'ioredis';
import { now } from '../../support/clock.js';
import type { ClientFactory } from './client-factory.js';
import { isWithheld } from './failures.js';
import { Link } from './link.js';

/**
 * A replica that has left is still waited for this long. To a primary that is being replaced, its replicas
 * seem to leave, and what it granted alone would be unknown to its successor.
 */
const LINGER = 3000;
const MORE_THAN_ANY = 1000;
const FIRST_ROLL_CALL = 100;
const ROLL_CALL = 400;

/** Knows how many replicas must have a write before it counts. */
export class ReplicaCensus {
  required: number;
  private fewerSince: number | undefined;
  private canWait = true;
  /** For counting by WAIT, which blocks the connection that it is sent on. */
  private readonly rollCalls: Link;

  constructor(
    clients: ClientFactory,
    /** The user's number, in place of the count. */
    private readonly fixed: number | undefined,
    /** Called when fewer are required from now on. */
    private readonly lowered: () => void,
  ) {
    this.required = fixed ?? 0;
    this.rollCalls = new Link(clients, {
      heartbeat: async (client) => this.record(await client.wait(MORE_THAN_ANY, ROLL_CALL)),
    });
  }

  /** On a new connection. `count` is from INFO, if the server has it. `fresh`: it is surely another server. */
  async begin(client: Redis, count: number | undefined, fresh: boolean): Promise<void> {
    if (this.fixed !== undefined) return;
    this.canWait = true;
    if (fresh) this.required = 0;
    if (count !== undefined) return this.record(count);
    try {
      this.record(await client.wait(MORE_THAN_ANY, FIRST_ROLL_CALL));
      this.rollCalls.drop();
      this.rollCalls.start();
    } catch (error) {
      if (!isWithheld(error)) throw error;
      this.doWithoutWait();
    }
  }

  record(count: number): void {
    if (this.fixed !== undefined || !this.canWait) return;
    const fewer = count < this.required;
    if (fewer && now() - (this.fewerSince ??= now()) < LINGER) return;
    this.required = count;
    this.fewerSince = undefined;
    if (fewer) this.lowered();
  }

  /** The server has no WAIT for us. Gives whether writes count all the same. */
  doWithoutWait(): boolean {
    if (this.fixed !== undefined) return false;
    this.canWait = false;
    this.required = 0;
    return true;
  }

  close(): Promise<void> {
    return this.rollCalls.close();
  }
}
