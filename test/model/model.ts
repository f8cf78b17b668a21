import type { Lock } from 'nestjs-distributed-lock/core';

/** One run of a body. */
export interface Visit {
  keys: string[];
  /** 1 for an exclusive lock and `Infinity` for a read lock. */
  permits: number;
  /** The visit from whose body the call was made. */
  caller: Visit | undefined;
  lock: Lock;
  /** How long strangers must stay out, where the scenario lets the store keep that promise. */
  minHold: number;
}

const chainOf = (visit: Visit): Visit[] => (visit ? [visit, ...chainOf(visit.caller)] : []);
const related = (one: Visit, other: Visit) => chainOf(one).includes(other) || chainOf(other).includes(one);
/** The outermost visit to `key` in a chain. All that re-enter it may share its token. */
const familyOf = (visit: Visit, key: string) => chainOf(visit).findLast(({ keys }) => keys.includes(key));

/** What a lock is, knowing nothing of grants, queues or stores. A visit is valid while its `held` is true. */
export class Model {
  readonly violations: string[] = [];
  private readonly inside = new Set<Visit>();
  private readonly tokens: { key: string; token: number; family: Visit }[] = [];
  private readonly kept: { visit: Visit; until: number }[] = [];
  /** No later than the start of any hold that has yet to enter. */
  private lastSeen = performance.now();

  demand(condition: boolean, violation: string) {
    if (!condition) this.violations.push(violation);
  }

  enter(visit: Visit) {
    const time = performance.now();
    if (visit.minHold > 0) this.kept.push({ visit, until: this.lastSeen + visit.minHold });
    this.lastSeen = time;
    this.inside.add(visit);
    const valid = [...this.inside].filter(({ lock }) => lock.held);
    if (!valid.includes(visit)) return;
    for (const key of visit.keys) {
      const present = valid.filter(({ keys }) => keys.includes(key));
      this.checkExclusion(visit, key, present);
      this.checkMinHold(visit, key, time);
      if (visit.permits === 1) this.checkToken(visit, key);
    }
    this.noteToken(visit);
  }

  leave(visit: Visit) {
    this.lastSeen = performance.now();
    this.inside.delete(visit);
    // A nested multi-key call may have raised it.
    if (visit.lock.held) this.noteToken(visit);
  }

  private checkExclusion(visit: Visit, key: string, present: Visit[]) {
    const rivals = present.filter((other) => !related(visit, other));
    this.demand(
      rivals.every(({ permits }) => permits > 1 && visit.permits > 1),
      `exclusion: an exclusive holder of ${key} is not alone`,
    );
    const counted = present.filter(({ permits }) => permits < Infinity);
    const outermost = counted.filter(({ caller }) => !chainOf(caller).some((each) => counted.includes(each)));
    this.demand(
      outermost.every(({ permits }) => outermost.length <= permits),
      `exclusion: ${key} has more holders than permits`,
    );
  }

  private checkMinHold(visit: Visit, key: string, time: number) {
    this.demand(
      this.kept.every(
        (kept) => time >= kept.until || !kept.visit.keys.includes(key) || related(visit, kept.visit),
      ),
      `minHold: a stranger entered ${key} too soon`,
    );
  }

  private checkToken(visit: Visit, key: string) {
    const { token } = visit.lock;
    const family = familyOf(visit, key);
    this.demand(
      Number.isSafeInteger(token) &&
        this.tokens.every((seen) => seen.key !== key || seen.family === family || seen.token < token),
      `tokens: a holder of ${key} got no larger token than an earlier one`,
    );
    const outer = chainOf(visit.caller).find(({ keys, lock }) => keys.includes(key) && lock.held);
    if (outer && visit.keys.length === 1 && outer.keys.length === 1)
      this.demand(token === outer.lock.token, `tokens: re-entering ${key} changed the token`);
  }

  private noteToken(visit: Visit) {
    if (visit.permits > 1) return;
    for (const key of visit.keys)
      this.tokens.push({ key, token: visit.lock.token, family: familyOf(visit, key) });
  }
}
