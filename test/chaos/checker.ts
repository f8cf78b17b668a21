import { STORE_TIMEOUT } from '../../lib/stores/protocol.js';
import {
  type CallRecord,
  COUNTED_KEYS,
  type FaultRecord,
  type History,
  LEASE,
  PERMITS,
  POOL,
  WAIT,
} from './history.js';

/** For timers that are late by less than what workers report as a stall. */
const TIMER_LAG = 300;
/** A process that connects to a server that has just started lets its first calls wait this much longer. */
const GRACE = 2000;
const OUTCOMES = { entered: ['resolved', 'LOCK_LOST'], refused: ['LOCK_BUSY', 'LOCK_UNAVAILABLE'] };

type Rule =
  | 'exclusion'
  | 'replicas'
  | 'tokens'
  | 'ticks'
  | 'updates'
  | 'deadlines'
  | 'outcomes'
  | 'leftovers'
  | 'progress';

export interface Findings {
  violations: { rule: Rule; detail: string }[];
  /** Bodies that were still running, with `held` false, when their successor entered. */
  staleBodies: Set<CallRecord>;
  /** Valid holds that did overlap, after a loss of data that the guarantees leave to fencing. */
  overlapsAfterWipe: number;
  /** The longest wait, less the time for which the process stood still. */
  longestWait: number;
}

/** Judges a history. A hold counts as valid for exactly as long as its holder was told so by `held`. */
export function check(history: History): Findings {
  const findings: Findings = { violations: [], staleBodies: new Set(), overlapsAfterWipe: 0, longestWait: 0 };
  const { calls, faults, counters, leftovers } = history;
  const object = (rule: Rule, detail: string, time?: number) => {
    const index = faults.findLastIndex(({ from }) => from <= time);
    const when =
      index < 0
        ? ''
        : `, ${Math.round(time - faults[index].from)} ms into fault ${index + 1} (${faults[index].name})`;
    findings.violations.push({ rule, detail: detail + when });
  };

  for (const key of COUNTED_KEYS) {
    checkHolds(key, history, findings, object);
    const { value, acknowledged } = counters[key];
    if (value !== acknowledged)
      object('updates', `${key} is ${value} after ${acknowledged} acknowledged updates`);
    if (acknowledged === 0) object('progress', `${key} was never updated`);
  }
  checkPermits(history, findings, object);
  checkTicks(history, object);
  for (const call of calls) if (call.tick === undefined) checkCall(call, findings, object);
  for (const { unconfirmed } of faults.filter((fault) => fault.unconfirmed)) {
    for (const { token, enteredAt } of calls)
      if (token > unconfirmed.from && token < unconfirmed.to)
        object('replicas', 'a call entered with a grant that no replica had', enteredAt);
  }
  for (const leftover of leftovers) object('leftovers', leftover);
  for (const { recovery, to } of faults)
    if (recovery === undefined) object('progress', 'calls did not resume', to);
  if (!calls.some(({ outcome, enteredAt, leftAt }) => outcome === 'resolved' && leftAt - enteredAt > LEASE))
    object('progress', 'no hold outlived its first lease');
  return findings;
}

/** The holds of a key, in the order in which they began. */
function holdsOf(key: string, calls: CallRecord[]) {
  return calls
    .filter(({ keys, validUntil }) => keys.includes(key) && validUntil !== undefined)
    .sort((one, other) => one.enteredAt - other.enteredAt);
}

function checkPermits({ calls, faults }: History, findings: Findings, object) {
  let valid: CallRecord[] = [];
  for (const hold of holdsOf(POOL, calls)) {
    valid = valid.filter(({ validUntil }) => validUntil > hold.enteredAt);
    const rivals = valid.filter((rival) => !beyondGuarantee(rival, hold, faults));
    if (rivals.length >= PERMITS)
      object('exclusion', `${POOL} has more holders than permits`, hold.enteredAt);
    else if (valid.length >= PERMITS) findings.overlapsAfterWipe++;
    valid.push(hold);
  }
}

function checkTicks({ calls, faults, skipped }: History, object) {
  const runs = new Map<number, CallRecord>();
  for (const run of calls.filter(({ tick }) => tick !== undefined)) {
    const { tick, startedAt } = run;
    // A claim is only as durable as the store. Replicas try a tick for at most its period.
    const wiped = faults.some(
      ({ wipe }) => wipe && Math.abs(wipe.to - startedAt) < GRACE + 2 * STORE_TIMEOUT,
    );
    if (runs.has(tick) && !wiped) object('ticks', 'a tick ran twice', startedAt);
    if (skipped.includes(tick) && !wiped)
      object('ticks', 'a tick ran, but was reported as skipped', startedAt);
    runs.set(tick, run);
  }
}

function checkHolds(key: string, { calls, faults }: History, findings: Findings, object) {
  let running: CallRecord[] = [];
  let highest: CallRecord;
  for (const hold of holdsOf(key, calls)) {
    const { enteredAt, mode, token } = hold;
    running = running.filter(({ leftAt, validUntil }) => (leftAt ?? validUntil) > enteredAt);
    for (const rival of running.filter((each) => each.mode === 'exclusive' || mode === 'exclusive')) {
      if (rival.validUntil <= enteredAt) findings.staleBodies.add(rival);
      else if (beyondGuarantee(rival, hold, faults)) findings.overlapsAfterWipe++;
      else object('exclusion', `two valid holds on ${key} overlap by ${overlap(rival, hold)} ms`, enteredAt);
    }
    running.push(hold);

    if (mode !== 'exclusive') continue;
    if (!highest || token > highest.token) highest = hold;
    // One that was granted before a wipe may enter after its successor, but never with the same token.
    else if (token === highest.token || !beyondGuarantee(hold, highest, faults))
      object('tokens', `${key} got token ${token} after ${highest.token}`, enteredAt);
  }
}

const overlap = (first: CallRecord, second: CallRecord) =>
  (Math.min(first.validUntil, second.validUntil) - second.enteredAt).toFixed(1);

/**
 * Whether a wipe fell within the call of one, and the process of the other had no way to know of it. The released
 * version does not notice that a server has only just started.
 */
function beyondGuarantee(one: CallRecord, other: CallRecord, faults: FaultRecord[]) {
  const excuses = (wiped: CallRecord, { life, enteredAt }: CallRecord) =>
    faults.some(
      ({ wipe }) =>
        wipe &&
        wiped.startedAt < wipe.to &&
        wiped.validUntil > wipe.from &&
        enteredAt > wipe.from &&
        (wipe.by === 'command' || (life.released && life.readyAt > wipe.from)),
    );
  return excuses(one, other) || excuses(other, one);
}

function checkCall(call: CallRecord, findings: Findings, object) {
  const { life, startedAt, enteredAt, leftAt, endedAt, outcome } = call;
  if (endedAt === undefined && !life.killed) return object('deadlines', 'a call never ended', startedAt);
  const running = (from: number, to: number) =>
    life.stalls.reduce(
      (rest, stall) => rest - Math.max(0, Math.min(to, stall.to) - Math.max(from, stall.from)),
      to - from,
    );

  const waited = running(startedAt, enteredAt ?? endedAt ?? startedAt);
  const grace = startedAt < life.readyAt + GRACE ? GRACE : 0;
  if (grace === 0) findings.longestWait = Math.max(findings.longestWait, waited);
  if (waited > WAIT + grace + STORE_TIMEOUT + TIMER_LAG)
    object('deadlines', `a wait took ${Math.round(waited)} ms`, startedAt);
  if (endedAt === undefined) return;
  if (leftAt !== undefined && running(leftAt, endedAt) > STORE_TIMEOUT + TIMER_LAG)
    object('deadlines', `a release took ${Math.round(endedAt - leftAt)} ms`, leftAt);

  if (!OUTCOMES[enteredAt === undefined ? 'refused' : 'entered'].includes(outcome))
    object(
      'outcomes',
      `a call whose body ${enteredAt ? 'ran' : 'did not run'} ended with ${outcome}`,
      endedAt,
    );
  if (outcome === 'resolved' && call.validUntil !== leftAt)
    object('outcomes', 'a call resolved, although it was not held at the end of its body', endedAt);
}
