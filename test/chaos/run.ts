import fc from 'fast-check';
import { LockEngine } from 'nestjs-distributed-lock/core';
import { STORE_TIMEOUT } from '../../lib/stores/protocol.js';
import { sleep, until } from '../support/wait.js';
import { createStore } from './create-store.js';
import { Crew } from './crew.js';
import { LINK_FAULTS, WORKER_FAULTS } from './faults.js';
import { clock, type FaultRecord, type History, KEYS, LEASE } from './history.js';
import { Resource } from './resource.js';
import type { Scene, Stage } from './stage.js';
import { STAGES } from './stages.js';

export interface Plan {
  topology: keyof typeof STAGES;
  seed: number;
  /** How many. By default, one of each kind. */
  faults?: number;
  /** The kinds of fault to draw from. By default, all. */
  only?: string[];
  /** A safeguard to take out, to show that the checker notices. */
  without?: 'renewal' | 'wait' | 'fencing';
  onFault?: (fault: FaultRecord) => void;
}

/** Far more than it takes: this tells a hang from a busy machine, and is no measure of speed. */
const RECOVERY_LIMIT = 60_000;
const SWEEP_LIMIT = 60_000;

/** Starts the servers and workers, goes through the faults, and gives all that happened. */
export async function runChaos(plan: Plan): Promise<History> {
  const stage = await STAGES[plan.topology]();
  const resource = new Resource(plan.without !== 'fencing');
  const settingsOf = (index) => ({
    ...stage.settings(index),
    without: plan.without,
  });
  const crew = new Crew(settingsOf, resource, plan.seed);
  const faults: FaultRecord[] = [];
  try {
    await recovery(crew, clock());
    await timeUntil(() => hasContestedRenewal(crew), clock());
    for (const draw of drawFaults(plan, stage)) {
      const fault = await strike(draw, stage, crew);
      faults.push(fault);
      plan.onFault?.(fault);
      if (fault.recovery === undefined) break;
    }
    const leftovers = [...(await crew.stop()), ...(await leftInServers(stage))];
    return {
      calls: crew.calls,
      faults,
      skipped: crew.skipped,
      counters: resource.counters,
      fencedOff: resource.fencedOff,
      leftovers,
    };
  } finally {
    await crew.kill();
    await stage.stop();
  }
}

/** Whether a hold has gone on well past its first lease, with another process waiting for it by then. */
function hasContestedRenewal({ calls }: Crew) {
  return calls
    .filter(({ enteredAt, validUntil, endedAt }) => endedAt && validUntil - enteredAt > LEASE * 1.2)
    .some((hold) =>
      calls.some(
        ({ life, keys, startedAt, enteredAt }) =>
          life !== hold.life &&
          keys[0] === hold.keys[0] &&
          startedAt < hold.enteredAt + LEASE &&
          enteredAt > hold.enteredAt,
      ),
    );
}

/** Goes through every kind in a random order before any comes again. A third come with a worker's fault. */
function drawFaults({ seed, faults, only }: Plan, stage: Stage) {
  const known = Object.keys({ ...WORKER_FAULTS, ...LINK_FAULTS, ...stage.faults });
  const kinds = known.filter((name) => !only || only.includes(name));
  if (kinds.length === 0) throw new Error(`No such fault on this topology. It has: ${known.join(', ')}.`);
  const count = faults ?? kinds.length;
  const sample = <T>(arbitrary: fc.Arbitrary<T>) =>
    fc.sample(arbitrary, { seed, numRuns: count, unbiased: true });
  const names = sample(fc.shuffledSubarray(kinds, { minLength: kinds.length })).flat();
  const companions = kinds
    .filter((name) => name in WORKER_FAULTS)
    .flatMap((name) => [name, undefined, undefined]);
  const draws = fc.record({
    companion: fc.constantFrom(...(companions.length > 0 ? companions : [undefined])),
    duration: fc.integer({ min: LEASE / 4, max: STORE_TIMEOUT * 1.5 }),
    picks: fc.infiniteStream(fc.nat()),
  });
  return sample(draws).map(({ companion, ...draw }, index) => {
    const name = names[index];
    return { ...draw, names: companion && !(name in WORKER_FAULTS) ? [companion, name] : [name] };
  });
}

async function strike({ names, duration, picks }, stage: Stage, crew: Crew) {
  const record: FaultRecord = { name: names.join(' + '), from: clock(), to: Infinity };
  const pick = (choices) => choices[picks.next().value % choices.length];
  const scene: Scene = { stage, crew, record, duration, pick };
  const [first, second] = names.map((name) => ({ ...WORKER_FAULTS, ...LINK_FAULTS, ...stage.faults })[name]);
  // The worker's fault first, since it needs a holder, and the other may leave none.
  const striking = first(scene);
  await Promise.all([striking, second && crew.ambushed().then(() => second(scene))]);
  await stage.mend();
  record.to = clock();
  record.recovery = await recovery(crew, record.to);
  return record;
}

/** How long it takes until every worker and every key has had a successful call, and the job a run, after `since`. */
function recovery(crew: Crew, since: number) {
  const recovered = () => {
    const recent = crew.calls.filter(({ startedAt, outcome }) => startedAt > since && outcome === 'resolved');
    return (
      crew.calls.some(({ tick, startedAt }) => tick !== undefined && startedAt > since) &&
      crew.workers.every(({ life }) => recent.some((call) => call.life === life)) &&
      KEYS.every((key) => recent.some(({ keys, mode }) => mode === 'exclusive' && keys.includes(key)))
    );
  };
  return timeUntil(recovered, since);
}

/** It looks seldom, since looking goes through all calls, and holds up the proxies of this process. */
async function timeUntil(condition: () => boolean, since: number) {
  while (!condition()) {
    if (clock() > since + RECOVERY_LIMIT) return undefined;
    await sleep(100);
  }
  return clock() - since;
}

/** Waits as long as the store may bar the id of a failed request, or take to sweep, then gives what is still there. */
async function leftInServers(stage: Stage) {
  const sweeper = stage.sweeps ? new LockEngine({ store: createStore(stage.settings(0)) }) : undefined;
  // Some stores sweep only while they are in use.
  const isClean = async () => {
    await sweeper?.registry.inspect(KEYS[0]);
    return (await stage.leftovers()).length === 0 || sleep(200, false);
  };
  await until(isClean, LEASE + 2 * STORE_TIMEOUT + (sweeper ? SWEEP_LIMIT : 0)).catch(() => undefined);
  await sweeper?.close();
  return (await stage.leftovers()).map((name) => `a server still has ${name.slice(0, 60)}`);
}
