import type { Lock } from 'nestjs-distributed-lock/core';
import { type Call, firstOpen, type Process, type Scope } from './history.js';
import type { Safety } from './safety.js';
import type { CallPlan, ScopePlan, Step } from './scenario.js';
import type { World } from './world.js';

/** Where a step is made from. */
interface Place {
  process: Process;
  caller?: Call;
  scope?: Scope;
}

const ignore = () => undefined;

function outcomeOf(error) {
  if (error === 'threw' || error === 'cancelled') return error;
  return error?.code ?? String(error?.stack ?? error);
}

/** Acts as the app: makes the calls of a scenario, records them, and shows each body to the safety checks. */
export class Caller {
  /** Steps that have begun and not ended, in each process. */
  readonly unfinished = new Map<Process, number>();
  onProgress: () => void = ignore;

  constructor(
    private readonly world: World,
    private readonly calls: Call[],
    private readonly safety: Safety,
    private readonly processes: Process[],
  ) {}

  /** Makes each step as soon as the one before has ended. */
  async follow(steps: Step[], place: Place) {
    this.count(place, 1);
    for (const step of steps) await this.take(step, place);
    this.count(place, -1);
  }

  private count({ process }: Place, change: number) {
    this.unfinished.set(process, (this.unfinished.get(process) ?? 0) + change);
    if (change < 0) this.onProgress();
  }

  private async take(step: Step, place: Place, resumes?: { call: Call; ticket: string }) {
    const { process } = place;
    this.count(place, 1);
    if (step.delay > 0) await process.clock.sleep(step.delay);
    if ('steps' in step) await this.transact(step, place);
    else if (step.detached) await process.engine.detached(() => this.call(step, { process }));
    else await this.call(step, place, resumes);
    this.count(place, -1);
  }

  private async transact(plan: ScopePlan, place: Place) {
    const { world } = this;
    const { engine, clock, name } = place.process;
    const within = firstOpen(place.scope);
    const scope: Scope = { within, kept: [] };
    const inner = { ...place, scope };
    const work = async () => {
      world.log(`${name} opens a scope`);
      if (plan.parallel) await Promise.all(plan.steps.map((step) => this.take(step, inner)));
      else await this.follow(plan.steps, inner);
      if (plan.work > 0) await clock.sleep(plan.work);
      if (plan.via === 'deferRelease') scope.leftAt = world.now;
      world.log(`${name} leaves a scope`);
      if (plan.throws) throw 'threw';
    };
    // As a transaction adapter does it. One inside another is a savepoint.
    const byHand = async () => {
      const opened = engine.openScope({ joins: within !== undefined });
      try {
        await opened.run(work);
        await opened.confirm();
      } catch (error) {
        scope.leftAt = world.now;
        await opened.end(false).catch(ignore);
        throw error;
      }
      scope.leftAt = world.now;
      await opened.end(true);
    };
    const outcome = await (plan.via === 'openScope' ? byHand() : engine.deferRelease(work)).then(
      () => 'resolved',
      outcomeOf,
    );
    const heir = firstOpen(within);
    scope.endedAt = world.now;
    scope.committed = outcome === 'resolved';
    world.log(`${name} ends a scope: ${outcome}`);
    world.reached.add(`a scope: ${outcome}`);
    if (![plan.throws ? 'threw' : 'resolved', 'LOCK_LOST'].includes(outcome))
      world.object('outcome', `a scope of ${name} ended with ${outcome}`);
    if (!scope.committed) return;
    if (heir) heir.kept.push(...scope.kept);
    else this.safety.committed(scope);
  }

  private async call(
    plan: CallPlan,
    { process, caller, scope }: Place,
    resumes?: { call: Call; ticket: string },
  ) {
    const { world } = this;
    const { mode, permits = 1 } = (resumes?.call.plan ?? plan).options;
    const call: Call = {
      name: `${process.name}#${this.calls.length + 1}`,
      process,
      plan,
      keys: resumes?.call.keys ?? plan.keys,
      permits: resumes?.call.permits ?? (mode === 'read' ? Infinity : permits),
      caller,
      scope: firstOpen(scope),
      resumes: resumes?.call,
      startedAt: world.now,
    };
    this.calls.push(call);
    if (world.trace) world.log(`${call.name} calls ${describe(call)}`);

    try {
      await this.lock(call, resumes?.ticket);
      call.outcome = 'resolved';
    } catch (error) {
      call.outcome = outcomeOf(error);
    }
    call.endedAt = world.now;
    if (world.trace) world.log(`${call.name} ends: ${call.outcome}`);
    world.reached.add(call.outcome);
    if (call.outcome === 'resolved' && !call.keptBy) this.safety.confirmed(call);
  }

  private lock(call: Call, ticket: string | undefined) {
    const { plan, keys, process } = call;
    const { engine } = process;
    const options =
      plan.cancelAfter === undefined ? plan.options : { ...plan.options, signal: this.cancel(call) };
    const body = (lock: Lock) => this.visit(call, lock);
    if (ticket) return this.hold(call, engine.resume(ticket, { lease: options.lease }));
    if (plan.via === 'acquire') return this.hold(call, engine.acquire(keys, options));
    if (plan.via === 'runOnce') return engine.runOnce(keys[0], body, { ...options, remember: plan.remember });
    return engine.withLock(keys, body, options);
  }

  private cancel(call: Call) {
    const controller = new AbortController();
    call.process.clock.receive(call.plan.cancelAfter, () => {
      call.cancelledAt = this.world.now;
      controller.abort('cancelled');
    });
    return controller.signal;
  }

  private async hold(call: Call, acquiring: Promise<Lock>) {
    const lock = await acquiring;
    try {
      await lock.run(() => this.visit(call, lock));
    } catch (error) {
      await lock.release().catch(ignore);
      throw error;
    }
    if (call.plan.handOff) return this.handOff(call, lock);
    await lock.release();
    // A second release does nothing, so only the signal tells of a loss after the abort listener has released.
    if (call.plan.onAbort === 'release') lock.signal.throwIfAborted();
  }

  private async handOff(call: Call, lock: Lock) {
    const { ttl, resumers } = call.plan.handOff;
    const from = this.world.now;
    call.handOff = { from, to: from + ttl };
    const ticket = await lock.handOff({ ttl });
    call.ticket = { from, to: from + ttl - 1 };
    for (const { process: index, plan } of resumers) {
      const process = this.processes[index];
      const place = { process };
      this.count(place, 1);
      // As a message would, which leaves the async context behind.
      process.clock.receive(
        0,
        () => void this.take(plan, place, { call, ticket }).then(() => this.count(place, -1)),
      );
    }
  }

  /** The body. */
  private async visit(call: Call, lock: Lock) {
    const { world } = this;
    const { plan, process, scope } = call;
    if (call.lock) world.object('outcome', `the body of ${call.name} ran twice`);
    call.enteredAt = world.now;
    call.lock = lock;
    if (world.trace) world.log(`${call.name} enters with ${lock.token}`);
    if (plan.onAbort) this.listen(call, lock);
    if (call.permits === 1 && plan.options.keepUntilCommit !== false) call.keptBy = firstOpen(scope);
    call.keptBy?.kept.push(call);
    this.safety.enter(call);

    const place = { process, caller: call, scope };
    const nested = plan.nested.length > 0 && Promise.all(plan.nested.map((step) => this.take(step, place)));
    if (plan.work > 0) await (plan.blocks ? process.clock.block(plan.work) : process.clock.sleep(plan.work));
    if (nested && plan.awaitsNested) await nested;

    this.safety.leave(call);
    if (world.trace) world.log(`${call.name} leaves, held: ${call.heldToTheEnd}`);
    if (plan.throws) throw 'threw';
  }

  private listen(call: Call, lock: Lock) {
    call.aborted = lock.signal.aborted;
    lock.signal.addEventListener('abort', () => {
      call.aborted = true;
      if (call.plan.onAbort === 'release') void lock.release();
    });
  }
}

function describe({ plan, keys, caller, resumes }: Call) {
  const { via, options, work, throws, handOff } = plan;
  const facts = { ...options, work, throws, ttl: handOff?.ttl, in: caller?.name, resumes: resumes?.name };
  const shown = Object.entries(facts).filter(([, value]) => value !== undefined);
  return `${via}(${keys}) ${shown.map((entry) => entry.join(':')).join(' ')}`;
}
