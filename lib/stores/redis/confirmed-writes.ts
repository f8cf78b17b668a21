import type { Redis } from 'ioredis';
import type { Operation, Replies, Reply } from '../operations.js';
import type { StoreError } from '../store.js';
import type { ClockMark } from './clock-mark.js';
import { explain, firstSuccess, needsNewConnection } from './failures.js';
import { failAll, type Job, split } from './job.js';
import { KeyOrder } from './key-order.js';
import { type Link, writeTogether } from './link.js';
import { type Replicas, WAIT_TIMEOUT } from './replicas.js';
import type { Script } from './script.js';

/** A second round can travel while the first one waits. A third might not be answered within the store timeout. */
const MOST_ROUNDS = 2;

/** A connection, and how many rounds on it are unanswered. A round is some scripts followed by one WAIT. */
interface Route {
  readonly link: Link;
  rounds: number;
}

export interface ConfirmedWritesSettings {
  /** Never gets a WAIT. */
  readonly main: Link;
  readonly grantLinks: readonly Link[];
  readonly replicas: Replicas;
  readonly mark: ClockMark;
  readonly script: Script;
}

/**
 * Sends operations to a primary whose replicas must have each grant, renewal and record before it counts.
 *
 * WAIT covers only the writes of its own connection, and blocks that connection. So those writes leave together with
 * their WAIT on one of a few connections kept for grants. Other operations are never sent behind a WAIT.
 */
export class ConfirmedWrites {
  private readonly main: Route;
  private readonly grantRoutes: Route[];
  private readonly order = new KeyOrder<Route>();
  private waiting: Job[] = [];
  private flushQueued = false;

  constructor(private readonly settings: ConfirmedWritesSettings) {
    this.main = { link: settings.main, rounds: 0 };
    this.grantRoutes = settings.grantLinks.map((link) => ({ link, rounds: 0 }));
  }

  /** Whether an operation that is sent past this class could overtake one in it. */
  get isBusy(): boolean {
    return !this.order.isEmpty;
  }

  execute(job: Job): void {
    for (const operation of job.operations) this.order.add(operation);
    this.waiting.push(job);
    this.flushSoon();
  }

  /** Fails the operations that have not been sent. */
  failWaiting(failure: Error): void {
    for (const job of this.waiting.splice(0)) failAll(this.tracked(job), failure);
  }

  /** Not at once, so that the jobs of one turn of the event loop share a round. */
  private readonly flushSoon = (): void => {
    if (this.flushQueued || this.waiting.length === 0) return;
    this.flushQueued = true;
    void Promise.resolve().then(() => this.flush());
  };

  private flush(): void {
    this.flushQueued = false;
    const jobs = this.waiting;
    this.waiting = [];
    const free = this.leastBusyRoute();
    // Ahead of the only WAIT of a connection, other operations are not held up, and save a script of their own.
    const shared = free?.rounds === 0 && jobs.some(({ operations }) => operations.some(mayNeedReplicas));
    const unblocked = shared ? free : this.main.link.ready && this.main;
    const routeOf = (operation: Operation): Route | undefined =>
      mayNeedReplicas(operation)
        ? this.order.assign(operation, free, this.takesGrants)
        : this.order.assign(operation, unblocked, isUnblocked);

    const byRoute = new Map<Route, Job[]>();
    for (const job of jobs) {
      for (const [route, part] of split(job, routeOf)) {
        if (!route) this.waiting.push(part);
        else if (!byRoute.get(route)?.push(part)) byRoute.set(route, [part]);
      }
    }
    for (const [route, parts] of byRoute) this.send(route, parts);
    if (this.waiting.length > 0) this.awaitConnections();
  }

  private leastBusyRoute(): Route | undefined {
    let best: Route | undefined;
    for (const route of this.grantRoutes) {
      if (this.takesGrants(route) && (!best || route.rounds < best.rounds)) best = route;
    }
    return best;
  }

  private readonly takesGrants = (route: Route): boolean =>
    route !== this.main && route.link.ready !== undefined && route.rounds < MOST_ROUNDS;

  /** What waits for a round or for an earlier operation is flushed when that ends. This covers the rest. */
  private awaitConnections(): void {
    const { main, grantLinks } = this.settings;
    if (main.ready && grantLinks.some((link) => link.ready)) return;
    const opening = main.open().then(() => firstSuccess(grantLinks.map((link) => link.open())));
    opening.then(this.flushSoon, (failure: Error) => this.failWaiting(failure));
  }

  private send(route: Route, jobs: readonly Job[]): void {
    const { link } = route;
    const client = link.ready as Redis;
    writeTogether(client, () => {
      if (route === this.main)
        for (const job of jobs) this.settings.script.send(link, client, this.tracked(job));
      else this.sendRound(route, client, jobs);
    });
  }

  private sendRound(route: Route, client: Redis, jobs: readonly Job[]): void {
    this.settings.mark.writeIfOld(client);
    for (const job of jobs) {
      let again: typeof confirmed | undefined;
      const answer = (index: number, outcome: Reply | Error): void => {
        if (outcome instanceof Error || !needsReplicas(job.operations[index] as Operation, outcome)) {
          return job.answer(index, outcome);
        }
        void (again ?? confirmed).then((failure) => job.answer(index, failure ?? outcome));
      };
      for (const operation of job.operations)
        if (isRenewal(operation)) route.link.hurry(operation.lease, WAIT_TIMEOUT + 100);
      // A script that is sent again needs a WAIT after it again.
      const resent = (): void => void (again = this.confirm(route, client));
      this.settings.script.send(route.link, client, this.tracked({ ...job, answer }), resent);
    }
    const confirmed: Promise<StoreError | undefined> = this.confirm(route, client);
  }

  /** Ends a round. Gives the reason if its writes do not count. */
  private async confirm(route: Route, client: Redis): Promise<StoreError | undefined> {
    route.rounds++;
    try {
      await this.settings.replicas.confirm(client);
      return undefined;
    } catch (error) {
      if (needsNewConnection(error)) route.link.drop(client, error);
      return explain(error, false);
    } finally {
      route.rounds--;
      this.flushSoon();
    }
  }

  /** Gives a job whose answers let later operations on the same keys go. */
  private tracked(job: Job): Job {
    const answer = (index: number, outcome: Reply | Error): void => {
      this.order.remove(job.operations[index] as Operation);
      this.flushSoon();
      job.answer(index, outcome);
    };
    return { ...job, answer };
  }
}

function isUnblocked({ link, rounds }: Route): boolean {
  return rounds === 0 && link.ready !== undefined;
}

/** With a lease of 0, a renewal only asks. */
export function isRenewal(operation: Operation): operation is Operation & { type: 'renew' } {
  return operation.type === 'renew' && operation.lease > 0;
}

function mayNeedReplicas(operation: Operation): boolean {
  switch (operation.type) {
    case 'acquire':
      return true;
    case 'release':
      return operation.handOff === true;
    case 'advance':
      return operation.version > 0;
    default:
      return isRenewal(operation);
  }
}

/** Whether `reply` gives a right that must survive a failover. */
function needsReplicas(operation: Operation, reply: Reply): boolean {
  if (!mayNeedReplicas(operation)) return false;
  if (operation.type === 'acquire') return (reply as Replies['acquire']).granted;
  if (operation.type !== 'advance') return reply !== 0;
  const { version, value } = reply as Replies['advance'];
  return version === operation.version && value === operation.value;
}
