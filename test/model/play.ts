import { inspect } from 'node:util';
import type { LockStore, StoreConnection } from 'nestjs-distributed-lock/core';
import { Fleet, type Replica, times } from '../../lib/testing/fleet.js';
import { sleep, until } from '../support/wait.js';
import { Caller } from './caller.js';
import { Model } from './model.js';
import { KEYS, LONG_LEASE, REPLICAS } from './scenario.js';

/** Enough for every fault of a scenario to cost its timeouts, and too little for a long lease to run out. */
const PATIENCE = LONG_LEASE * 0.6;
const ignore = () => undefined;

/** Plays a scenario on fresh replicas. Gives what the model objects to, and how the calls ended. */
export async function play({ calls, workers, faults, crash }, store: LockStore) {
  const model = new Model();
  const fleet = new Fleet(store);
  const doomed = (index: number) => index === crash?.replica;
  const apps = await times(REPLICAS, (index) => fleet.replica({ shutdownTimeout: doomed(index) ? 0 : 1000 }));
  const callers = apps.map((app, index) => new Caller(app, model, doomed(index)));
  const listener = { wake: ignore, revoked: ignore, resumed: ignore, reset: ignore };
  const stragglers = store.connect({ prefix: fleet.prefix, client: 'stragglers', listener });
  // A crashed replica is closed under its holders, and reports nothing from then on.
  const eventsBalance = apps.filter((_, index) => !doomed(index)).map(countEvents);
  const deadline = performance.now() + PATIENCE;
  const eventually = (condition, violation: string) =>
    until(condition, deadline - performance.now()).catch(() => model.demand(false, violation));

  try {
    for (const { replica, call } of calls) void callers[replica].call(call);
    for (const { replica, count, round } of workers)
      void times(count, (worker) => callers[replica].work([...round.slice(worker), ...round]));
    await Promise.all([
      ...faults
        .filter(({ replica }) => !doomed(replica))
        .map((fault) => inject(fault, apps[fault.replica], stragglers)),
      crash &&
        sleep(crash.at)
          .then(() => apps[crash.replica].wire.crash())
          .then(() => apps[crash.replica].close()),
    ]);
    const unfinished = () => callers.flatMap((caller) => [...caller.unfinished]);
    await eventually(() => unfinished().length === 0, 'progress: some calls never ended');
    for (const { keys, sharing, options } of unfinished())
      model.demand(false, inspect({ keys, ...sharing, ...options }));
    await eventually(
      () => eventsBalance.every((balanced) => balanced()),
      'events: a call began or ended twice, or never',
    );

    const newcomer = await fleet.replica();
    const allFree = async () => (await newcomer.tryAcquire(KEYS))?.release().then(() => true);
    await eventually(allFree, 'leftovers: a key is not free after the last call');
  } finally {
    await Promise.all([fleet.close(), stragglers.close()]);
  }
  return {
    violations: [...new Set(model.violations)],
    outcomes: callers.flatMap(({ outcomes }) => outcomes),
  };
}

async function inject({ at, lasts, kind, types }, { wire }: Replica, stragglers: StoreConnection) {
  const arrivals = [];
  await sleep(at);
  wire.hints = kind !== 'no-hints';
  wire.fault = (operation) => {
    if (kind === 'no-hints' || !types.includes(operation.type)) return undefined;
    if (kind !== 'late') return kind;
    arrivals.push(
      sleep(lasts).then(() => new Promise((resolve) => stragglers.execute([operation], resolve))),
    );
    return 'fail';
  };
  await sleep(lasts);
  wire.hints = true;
  wire.fault = ignore;
  await Promise.all(arrivals);
}

function countEvents({ events }: Replica) {
  const seen = { waiting: 0, acquired: 0, busy: 0, failed: 0, released: 0 };
  events.subscribe(({ type }) => type in seen && seen[type]++);
  return () => seen.waiting === seen.acquired + seen.busy + seen.failed && seen.acquired === seen.released;
}
