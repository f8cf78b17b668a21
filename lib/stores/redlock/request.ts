import { now, systemClock, type Timer } from '../../support/clock.js';
import type { Acquire, Release, Renew, Replies } from '../operations.js';
import { STORE_TIMEOUT, WAITER_TTL } from '../protocol.js';
import { StoreError } from '../store.js';
import { Copy } from './copy.js';
import { count, type Quorum } from './quorum.js';

const SPREAD_INTERVAL = WAITER_TTL / 3;
/** Enough to outlast a dead waiter or the grace after a restart. After that, only renewals try again. */
const SPREAD_RETRIES = 8;
/** The lease on a server that joins a grant, until the others have said that the grant still stands. */
const JOINING_LEASE = STORE_TIMEOUT;

/** One request across all servers, from its first acquire to its release. */
export class Request {
  readonly copies: readonly Copy[];
  /** How many elections have ended with no winner. */
  splits = 0;
  /** The grant as a majority last confirmed it, until it is released or lost. */
  private grant: Renew | undefined;
  private expiresAt = 0;
  private epoch = 0;
  private retries = SPREAD_RETRIES;
  private joining: Set<Copy> | undefined;
  private timer: Timer | undefined;

  constructor(
    readonly quorum: Quorum,
    { key, id }: Acquire | Release,
    /** 0 if it is known only from its release. */
    readonly lease: number,
  ) {
    this.copies = quorum.servers.map((server) => new Copy(server, key, id));
  }

  get won(): boolean {
    return this.grant !== undefined;
  }

  copyOn(index: number): Copy {
    return this.copies[index] as Copy;
  }

  /** Starts an election or a release. Gives a check of whether no later one has started since. */
  begin(): () => boolean {
    const epoch = ++this.epoch;
    this.grant = undefined;
    this.timer?.cancel();
    return () => epoch === this.epoch && !this.quorum.closed;
  }

  /** Runs `task` after `delay`, unless an election or a release starts first. */
  later(delay: number, task: () => void): void {
    this.timer?.cancel();
    if (this.quorum.closed) return;
    this.timer = systemClock.setTimer(delay, task);
    this.timer.keepAlive(false);
  }

  /** Takes note of a won election. The servers' leases began after `askedAt`. */
  win(operation: Acquire, token: number, askedAt: number): void {
    this.grant = renewalOf(operation, token);
    this.expiresAt = askedAt + operation.lease;
    if (this.copies.some((copy) => copy.token === 0)) this.later(SPREAD_INTERVAL / 10, () => this.spread());
  }

  /**
   * Makes a majority record `token`, the largest that any of them gave. The next holder's majority has one of
   * those servers, so its token is larger however their clocks differ, and even if this holder crashes.
   */
  async confirm(operation: Acquire, token: number): Promise<boolean> {
    const { quorum } = this;
    const renewal = renewalOf(operation, token);
    const decided = (replies: readonly number[]): boolean =>
      count(replies, (stored) => stored > 0 && stored <= token) >= quorum.size;
    return decided(
      await quorum.poll(({ index }, done) => this.copyOn(index).confirm(renewal, done), { decided }),
    );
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
    await this.quorum.poll<boolean>(({ index }, done) => this.copyOn(index).vote(operation, done), {
      decided: ({ length }) => length >= this.quorum.size,
    });
    return 0;
  }

  /** Takes the servers that the grant is missing, so that it can outlive the loss of any minority. */
  spread(): void {
    const missing = this.copies.filter(({ token }) => token === 0);
    if (!this.grant || now() >= this.expiresAt || missing.length === 0) return;
    if (this.retries > 0) {
      this.later(SPREAD_INTERVAL, () => {
        this.retries--;
        this.spread();
      });
    }
    const joining = (this.joining ??= new Set());
    for (const copy of missing) {
      if (joining.has(copy)) continue;
      joining.add(copy);
      void this.join(copy, this.grant)
        .catch(() => undefined)
        .then(() => joining.delete(copy));
    }
  }

  /** A server is back. */
  spreadAfresh(): void {
    this.retries = SPREAD_RETRIES;
    this.spread();
  }

  private async join(copy: Copy, grant: Renew): Promise<void> {
    if (copy.mayHold) {
      // What the server may have keeps others out, so it stays until the other servers are known to do that.
      if (!(await this.isHeld({ ...grant, lease: 0 }, true)) || !this.grant || copy.token > 0) return;
      copy.undo();
    }
    const { key, id, permits, token: floor, label } = grant;
    const terms = { permits, lease: JOINING_LEASE, callers: 1, floor, label };
    const reply = await new Promise<Replies['acquire'] | undefined>((resolve) =>
      copy.acquire({ type: 'acquire', key, id, ...terms }, resolve),
    );
    if (!reply?.granted || !this.grant) return;
    // It counts only once the others vouch that the grant never lapsed: a revoked one must not come back.
    const check = { ...this.grant, lease: Math.max(0, Math.floor(this.expiresAt - now())) };
    if (await this.isHeld(check, true)) await new Promise((resolve) => copy.confirm(check, resolve));
  }

  /** Both "held" and "lost" need enough votes. Without them it fails, and the holder's own deadline decides. */
  private async isHeld(operation: Renew | Release, patient: boolean): Promise<boolean> {
    const { quorum } = this;
    const verdict = (votes: readonly boolean[]): boolean | undefined => {
      const yes = count(votes, Boolean);
      if (yes >= quorum.size) return true;
      return votes.length - yes >= quorum.veto ? false : undefined;
    };
    const decided = (votes: readonly boolean[]): boolean => verdict(votes) !== undefined;
    const held = verdict(
      await quorum.poll(({ index }, done) => this.copyOn(index).vote(operation, done), { decided, patient }),
    );
    if (held === undefined)
      throw new StoreError('too few Redis servers answered to tell who has the lock', {});
    if (!held) this.grant = undefined;
    return held;
  }
}

function renewalOf({ key, id, permits, lease, label }: Acquire, token: number): Renew {
  return { type: 'renew', key, id, permits, lease, token, label, restore: false };
}
