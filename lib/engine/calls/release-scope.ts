import { AsyncLocalStorage } from 'node:async_hooks';
import { LockLostError } from '../../errors.js';
import { type Frame, liveFrame } from './frame.js';
import type { Handle } from './handle.js';
import { type Hold, lostError } from './hold.js';

/** Keeps the exclusive locks that are taken inside it until it ends. A transaction has one, and so has `deferRelease`. */
export interface ReleaseScope {
  readonly open: boolean;
  /** Exclusive locks that `fn` takes are kept by this scope. */
  run<T>(fn: () => T): T;
  /** Asks the store about its locks and those of the calls around it. Rejects with `LockLostError` if one is gone. */
  confirm(): Promise<void>;
  /** Finishes what waited for the commit, and releases. Rejects with `LockLostError` if a lock was lost. */
  end(committed: boolean): Promise<void>;
}

export interface ScopeOptions {
  /** The scope around it, whose locks it re-enters. Default: the current one. */
  within?: ReleaseScope | undefined;
  /** It commits only when `within` does, as a savepoint does. Its locks pass to that scope when it ends. */
  joins?: boolean;
}

/** A call inside a scope that has not entered yet. */
export interface ScopedCall {
  /** A scope has come to keep `key`, so the call may have to re-enter it instead of waiting for it. */
  findPlaceAgain(key: string): void;
}

export class Scope implements ReleaseScope {
  state: 'open' | 'committed' | 'rolled-back' = 'open';
  /** For each key, the calls that wait for it in this scope or in one inside it. */
  private readonly waiting = new Map<string, Set<ScopedCall>>();
  /** What is done at the commit, by name, while the locks are still held. */
  readonly atCommit = new Map<string, () => Promise<void>>();
  private readonly handles = new Set<Handle>();
  /** For each key, the innermost hold that it keeps. */
  private readonly holds = new Map<string, Hold>();
  private ending: Promise<void> | undefined;

  constructor(
    private readonly scopes: Scopes,
    readonly order: number,
    private outer: Scope | undefined,
    private readonly joins: boolean,
    /** It comes from `deferRelease`, which also outlasts the transactions that begin and commit inside it. */
    private readonly keepsAll: boolean,
    private frame: Frame | undefined,
  ) {}

  get open(): boolean {
    return this.state === 'open';
  }

  get holdsLocks(): boolean {
    return this.chain().some(({ handles }) => handles.size > 0);
  }

  /** The scope whose commit or rollback decides about work that began in this one. */
  get decider(): Scope {
    return this.state === 'committed' && this.joins && this.outer ? this.outer.decider : this;
  }

  /** This scope and those around it, innermost first, as far as they are open. */
  chain(): Scope[] {
    const outer = this.outer?.chain() ?? [];
    return this.open ? [this, ...outer] : outer;
  }

  /** Notes that `call` waits for `keys`. Gives the function that forgets it. */
  track(call: ScopedCall, keys: readonly string[]): () => void {
    const sets = this.chain().flatMap(({ waiting }) =>
      keys.map((key) => waiting.get(key) ?? (waiting.set(key, new Set()).get(key) as Set<ScopedCall>)),
    );
    for (const calls of sets) calls.add(call);
    return () => sets.forEach((calls) => calls.delete(call));
  }

  keeps(key: string): boolean {
    return this.holds.has(key);
  }

  /**
   * The hold that a call in this scope re-enters, given `own`, the innermost one of its call chain. A kept hold
   * that is nested in a call which still runs is closed to all but that call's own chain.
   */
  holdToEnter(key: string, own: Hold | undefined): Hold | undefined {
    const chain = this.chain();
    let entry: Hold | undefined;
    let hold = chain.find((scope) => scope.keeps(key))?.holds.get(key);
    // Going outward, a hold that none of these scopes keeps hides all that was found inside it.
    for (; hold && hold.depth > (own?.depth ?? -1); hold = hold.liveAncestor()) {
      const owner = hold.owner as Handle;
      entry = chain.some(({ handles }) => handles.has(owner)) ? (entry ?? hold) : undefined;
    }
    return entry ?? own;
  }

  keep(handle: Handle): void {
    const { waiting } = this.chain().at(-1) ?? this;
    this.handles.add(handle);
    for (const hold of handle.holds) {
      const { key } = hold.grant;
      const moveWaitingCalls = (): void => waiting.get(key)?.forEach((call) => call.findPlaceAgain(key));
      this.holds.set(key, hold);
      for (let outer = hold.liveAncestor(); outer; outer = outer.liveAncestor())
        outer.onEnd = moveWaitingCalls;
      moveWaitingCalls();
    }
  }

  run<T>(fn: () => T): T {
    return this.scopes.run(this, fn);
  }

  async confirm(): Promise<void> {
    const confirmations = this.chain().flatMap(({ handles }) =>
      [...handles].map((handle) => handle.confirm()),
    );
    for (let frame = liveFrame(this.frame); frame; frame = liveFrame(frame.outer)) {
      confirmations.push(frame.lock.confirm());
    }
    await Promise.all(confirmations);
  }

  end(committed: boolean): Promise<void> {
    return (this.ending ??= this.finish(committed));
  }

  private async finish(committed: boolean): Promise<void> {
    const outer = this.outer?.chain() ?? [];
    const handles = [...this.handles];
    const tasks = committed ? [...this.atCommit] : [];
    this.state = committed ? 'committed' : 'rolled-back';
    // Skipping the closed ones keeps a chain of scopes that each start the next from growing without end.
    this.outer = outer[0];
    this.frame = undefined;
    this.handles.clear();
    this.holds.clear();
    this.atCommit.clear();
    if (!committed) for (const handle of handles) handle.dropMinHold();

    const joined = this.joins ? outer[0] : undefined;
    if (joined) for (const [name, task] of tasks.splice(0)) joined.atCommit.set(name, task);
    const outcomes = tasks.length > 0 ? await Promise.allSettled(tasks.map(([, task]) => task())) : [];

    const heir = joined ?? outer.find((scope) => scope.open && scope.keepsAll);
    const releases = handles.map(async (handle) => {
      if (heir?.open && !handle.holds.every(({ grant }) => heir.keeps(grant.key))) heir.keep(handle);
      else await handle.release();
    });
    outcomes.push(...(await Promise.allSettled(releases)));
    for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
  }
}

/** Finds the release scope that a call is made in. It costs nothing until the first scope is used. */
export class Scopes {
  /** Gives the scope of the open transaction, for libraries whose transactions cannot be wrapped in `run`. */
  ambient: (() => ReleaseScope | undefined) | undefined;
  /** `left`: the ambient scope that `outside` has left, although its library still shows it. */
  private readonly storage = new AsyncLocalStorage<{ scope?: Scope; left?: ReleaseScope | undefined }>();
  private opened = 0;
  private findingAmbient = false;

  constructor(private readonly frames: AsyncLocalStorage<Frame | undefined>) {}

  current(): Scope | undefined {
    const context = this.storage.getStore();
    const entered = context?.scope?.chain()[0];
    const found = this.findAmbient();
    const ambient = found === context?.left ? undefined : found?.chain()[0];
    // The one that was opened later is the inner one.
    return ambient && ambient.order > (entered?.order ?? 0) ? ambient : entered;
  }

  open({ within = this.current(), joins = false }: ScopeOptions = {}, keepsAll = false): Scope {
    return new Scope(
      this,
      ++this.opened,
      within as Scope | undefined,
      joins,
      keepsAll,
      this.frames.getStore(),
    );
  }

  run<T>(scope: Scope, fn: () => T): T {
    return this.storage.run({ scope, left: this.storage.getStore()?.left }, fn);
  }

  /** Runs `fn` in no scope. */
  outside<T>(fn: () => T): T {
    return this.current() ? this.storage.run({ left: this.findAmbient() }, fn) : fn();
  }

  async deferRelease<T>(fn: () => T | PromiseLike<T>): Promise<T> {
    const scope = this.open({ joins: true }, true);
    let result: T;
    try {
      result = await scope.run(async () => fn());
    } catch (error) {
      await scope.end(false).catch(() => undefined);
      throw error;
    }
    await scope.end(true).catch((error: unknown) => {
      throw error instanceof LockLostError ? lostError(error.keys, error, result) : error;
    });
    return result;
  }

  close(): void {
    this.storage.disable();
  }

  private findAmbient(): Scope | undefined {
    // The adapter may open a scope, which asks for the current one.
    if (!this.ambient || this.findingAmbient) return undefined;
    this.findingAmbient = true;
    try {
      return this.ambient() as Scope | undefined;
    } finally {
      this.findingAmbient = false;
    }
  }
}
