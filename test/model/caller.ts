import type { Lock } from 'nestjs-distributed-lock/core';
import { STORE_TIMEOUT } from '../../lib/stores/protocol.js';
import type { Replica } from '../../lib/testing/fleet.js';
import { sleep } from '../support/wait.js';
import type { Model, Visit } from './model.js';
import { LONG_LEASE, SHORT_LEASE } from './scenario.js';

const TIMER_LAG = 700;

/** Makes a scenario's calls on one replica, shows each body to the model, and checks how each call ends. */
export class Caller {
  readonly unfinished = new Set<object>();
  /** How each call ended: `'resolved'`, `'threw'`, `'cancelled'` or an error's code. */
  readonly outcomes: string[] = [];

  constructor(
    private readonly app: Replica,
    private readonly model: Model,
    /** It will crash, so the others must not have to wait out a long lease. */
    private readonly doomed: boolean,
  ) {}

  async call(plan, caller?: Visit) {
    this.unfinished.add(plan);
    if (plan.delay > 0) await sleep(plan.delay);
    await (plan.detached ? this.app.detached(() => this.attempt(plan)) : this.attempt(plan, caller));
    this.unfinished.delete(plan);
  }

  /** Makes each call as soon as the one before has ended. */
  async work(plans) {
    // Copies, since other workers have the same plans.
    for (const plan of plans) await this.call({ ...plan });
  }

  private async attempt(plan, caller?: Visit) {
    const { model } = this;
    const options = { ...plan.sharing, ...plan.options, ...(this.doomed && { lease: SHORT_LEASE }) };
    if (plan.cancelAfter !== undefined) {
      const controller = new AbortController();
      options.signal = controller.signal;
      setTimeout(() => controller.abort('cancelled'), plan.cancelAfter);
    }
    const deadline = performance.now() + options.wait + STORE_TIMEOUT + TIMER_LAG;
    const waitEnded = () => model.demand(performance.now() < deadline, 'deadline: a wait ended late');

    let runs = 0;
    let heldToTheEnd = false;
    const body = async (lock: Lock) => {
      runs++;
      waitEnded();
      heldToTheEnd = await this.visit(plan, options, lock, caller);
      if (plan.throws) throw 'threw';
    };
    const outcome = await this.take(plan, options, body).then(
      () => 'resolved',
      (error) => error.code ?? String(error),
    );
    this.outcomes.push(outcome);

    if (runs === 0) waitEnded();
    const allowed = [];
    if (runs === 1)
      allowed.push(plan.throws ? 'threw' : 'LOCK_LOST', heldToTheEnd && !plan.throws && 'resolved');
    if (runs === 0) {
      allowed.push(options.signal?.aborted && 'cancelled', this.doomed && 'LOCK_UNAVAILABLE');
      if (options.wait < Infinity) allowed.push('LOCK_BUSY', 'LOCK_UNAVAILABLE');
      if (caller) allowed.push('LOCK_DEADLOCK', 'LOCK_LOST');
    }
    model.demand(allowed.includes(outcome), `outcome: ${outcome} after ${runs} runs of the body`);
  }

  private async take({ keys, asHandle }, options, body) {
    if (!asHandle) return this.app.withLock(keys, body, options);
    const lock = await this.app.acquire(keys, options);
    try {
      await lock.run(() => body(lock));
    } catch (error) {
      await lock.release().catch(() => undefined);
      throw error;
    }
    await lock.release();
    // A second release does nothing, so only the signal tells of a loss after the abort listener has released.
    lock.signal.throwIfAborted();
  }

  /** The body. Gives whether the lock was still held at its end. */
  private async visit(plan, options, lock: Lock, caller?: Visit) {
    const { model } = this;
    const enteredAt = performance.now();
    const permits = options.mode === 'read' ? Infinity : (options.permits ?? 1);
    const outlastsFaults = !caller && options.lease === LONG_LEASE && !options.maxHold;
    const minHold = outlastsFaults && permits === 1 && !plan.asHandle && !plan.throws ? options.minHold : 0;
    const visit = { keys: plan.keys, permits, caller, lock, minHold };
    if (plan.releaseOnAbort) lock.signal.addEventListener('abort', () => void lock.release());
    model.enter(visit);

    const nested = Promise.all(plan.nested.map((each) => this.call(each, visit)));
    if (plan.work > 0) await sleep(plan.work);
    if (plan.awaitsNested) await nested;

    const heldFor = performance.now() - enteredAt;
    const { aborted } = lock.signal;
    const { held } = lock;
    model.demand(!held || !aborted, 'loss: a hold is held although its signal has aborted');
    model.demand(held || lock.signal.aborted, 'loss: a hold is lost, but its signal has not aborted');
    model.demand(!held || heldFor <= (options.maxHold ?? Infinity), 'maxHold: a hold outlasted it');
    model.leave(visit);
    return held;
  }
}
