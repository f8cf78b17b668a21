import { clearTimeout, setTimeout } from 'node:timers';
import { now } from '../../support/clock.js';
import type { Acquire, Release, Renew } from '../operations.js';
import { WAITER_TTL } from '../protocol.js';
import { StoreError } from '../store.js';
import { count, type Quorum } from './quorum.js';
import { Seat, TRIAL_LEASE } from './seat.js';

const SPREAD_INTERVAL = WAITER_TTL / 3;
/** Enough to outlast a dead waiter or the grace after a restart. After that, only renewals try again. */
const SPREAD_RETRIES = 8;

/** One request across all servers, from its first acquire to its release. */
export class Claim {
  readonly seats: readonly Seat[];
  /** How many elections have ended with no winner. */
  splits = 0;
  /** The grant as a majority last confirmed it, until it is released or lost. */
  private grant: Renew | undefined;
  private expiresAt = 0;
  private epoch = 0;
  private retries = SPREAD_RETRIES;
  private readonly joining = new Set<Seat>();
  private timer: NodeJS.Timeout | undefined;

  constructor(
    readonly quorum: Quorum,
    key: string,
    id: string,
  ) {
    this.seats = quorum.members.map((member) => new Seat(member, key, id));
  }

  get won(): boolean {
    return this.grant !== undefined;
  }

  seat(index: number): Seat {
    return this.seats[index] as Seat;
  }

  /** Starts an election or a release. Gives a check that throws once a later one has started. */
  begin(): () => void {
    const epoch = ++this.epoch;
    this.grant = undefined;
    clearTimeout(this.timer);
    return () => {
      if (epoch !== this.epoch || this.quorum.closed) throw new Superseded();
    };
  }

  /** Runs `task` after `delay`, unless an election or a release starts first. */
  later(delay: number, task: () => void): void {
    clearTimeout(this.timer);
    if (!this.quorum.closed) this.timer = setTimeout(task, Math.min(delay, 2 ** 31 - 1)).unref();
  }

  /**
   * Makes a majority record `token`, the largest that any of them gave. The next holder's majority has one of
   * those servers, so its token is larger however their clocks differ, and even if this holder crashes.
   */
  async confirm({ key, id, permits, lease, label }: Acquire, token: number): Promise<boolean> {
    const { quorum, epoch } = this;
    const grant: Renew = { type: 'renew', key, id, permits, lease, token, label, restore: false };
    const expiresAt = now() + lease;
    const decided = (replies: readonly number[]): boolean =>
      count(replies, (stored) => stored > 0 && stored <= token) >= quorum.size;
    const confirmed = decided(await quorum.poll(({ index }) => this.seat(index).confirm(grant), { decided }));
    if (confirmed && epoch === this.epoch) {
      [this.grant, this.expiresAt] = [grant, expiresAt];
      this.later(SPREAD_INTERVAL / 10, () => this.spread());
    }
    return confirmed;
  }

  async renew(operation: Renew): Promise<number> {
    const expiresAt = now() + operation.lease;
    if (!(await this.isHeld(operation, operation.lease > 0))) return 0;
    if (this.grant) {
      this.grant = { ...operation, restore: false };
      this.expiresAt = Math.max(this.expiresAt, expiresAt);
      if (operation.lease > 0) this.spread();
    }
    return operation.token;
  }

  async release(operation: Release): Promise<number> {
    this.begin();
    if (operation.token > 0) return (await this.isHeld(operation, false)) ? operation.token : 0;
    await this.quorum.poll(({ index }) => this.seat(index).vote(operation), {
      decided: ({ length }) => length >= this.quorum.size,
    });
    return 0;
  }

  /** Takes the servers that the grant is missing, so that it can outlive the loss of any minority. */
  spread(): void {
    const missing = this.seats.filter(({ token }) => token === 0);
    if (!this.grant || now() >= this.expiresAt || missing.length === 0) return;
    if (this.retries > 0) {
      this.later(SPREAD_INTERVAL, () => {
        this.retries--;
        this.spread();
      });
    }
    for (const seat of missing) {
      if (this.joining.has(seat)) continue;
      this.joining.add(seat);
      void this.join(seat, this.grant)
        .catch(() => undefined)
        .then(() => this.joining.delete(seat));
    }
  }

  /** A server is back. */
  spreadAfresh(): void {
    this.retries = SPREAD_RETRIES;
    this.spread();
  }

  private async join(seat: Seat, grant: Renew): Promise<void> {
    if (seat.restored) {
      // What was put back keeps others out, so it stays until the other servers are known to do that.
      if (!(await this.isHeld({ ...grant, lease: 0 }, true)) || !this.grant) return;
      seat.undo();
    }
    const { key, id, permits, token, label } = grant;
    const lease = TRIAL_LEASE;
    const reply = await seat.acquire({
      type: 'acquire',
      key,
      id,
      permits,
      lease,
      callers: 1,
      floor: token,
      label,
    });
    if (!reply.granted || !this.grant) return;
    // It counts only once the others vouch that the grant never lapsed: a revoked one must not come back.
    const check = { ...this.grant, lease: Math.max(0, Math.floor(this.expiresAt - now())) };
    if (await this.isHeld(check, true)) await seat.confirm(check);
  }

  /** Either answer takes proof. With too few votes for both, it fails, and the holder's own deadline decides. */
  private async isHeld(operation: Renew | Release, patient: boolean): Promise<boolean> {
    const { quorum } = this;
    const verdict = (votes: readonly boolean[]): boolean | undefined => {
      if (count(votes, Boolean) >= quorum.size) return true;
      return count(votes, (vote) => !vote) >= quorum.veto ? false : undefined;
    };
    const decided = (votes: readonly boolean[]): boolean => verdict(votes) !== undefined;
    const held = verdict(
      await quorum.poll(({ index }) => this.seat(index).vote(operation), { decided, patient }),
    );
    if (held === undefined)
      throw new StoreError('too few Redis servers answered to tell who has the lock', {});
    if (!held) this.grant = undefined;
    return held;
  }
}

/** Ends an election that the engine has stopped waiting for. */
export class Superseded extends Error {
  override readonly message = 'the request was overtaken by a later one';
}
