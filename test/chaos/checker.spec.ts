import { check } from './checker.js';
import { type CallRecord, COUNTED_KEYS, type FaultRecord, type History, JOB_KEY, POOL } from './history.js';
import { longestPauses } from './pauses.js';

const life = { readyAt: 0, stalls: [] };

/** A call that waits 10 ms, and is valid for all of its body. */
function hold(from: number, to: number, facts: Partial<CallRecord> = {}): CallRecord {
  const times = { startedAt: from - 10, enteredAt: from, validUntil: to, leftAt: to, endedAt: to + 1 };
  return { life, keys: ['k1'], mode: 'exclusive', token: from, outcome: 'resolved', ...times, ...facts };
}

const withCalls = (...calls: CallRecord[]) => ({ calls: [hold(100, 2000), ...calls] });
const permit = (from: number) => hold(from, 600, { keys: [POOL], mode: 'semaphore' });
const run = (from: number, tick: number) => hold(from, from + 10, { keys: [JOB_KEY], tick });
const counters = (value: number, acknowledged: number) =>
  Object.fromEntries(COUNTED_KEYS.map((key) => [key, { value, acknowledged }]));
const judge = (changes: Partial<History>) =>
  check({
    ...withCalls(),
    faults: [],
    skipped: [],
    counters: counters(1, 1),
    fencedOff: 0,
    leftovers: [],
    ...changes,
  });
const wipe = (by: FaultRecord['wipe']['by'], at: number): FaultRecord[] => [
  { name: 'wipe', from: at, to: at + 5, recovery: 1, wipe: { by, from: at, to: at + 5 } },
];

describe('the checker', () => {
  it.each<[string, string, Partial<History>]>([
    ['exclusion', 'two writers', withCalls(hold(1999, 2100))],
    ['exclusion', 'a reader beside a writer', withCalls(hold(500, 600, { mode: 'read' }))],
    [
      'exclusion',
      'a process that knew the server before its restart',
      { ...withCalls(hold(500, 600)), faults: wipe('restart', 400) },
    ],
    [
      'exclusion',
      'holds that both began after a flush',
      { ...withCalls(hold(500, 600)), faults: wipe('command', 50) },
    ],
    [
      'exclusion',
      'a process that is new since a restart',
      { ...withCalls(hold(500, 600, { life: { ...life, readyAt: 450 } })), faults: wipe('restart', 400) },
    ],
    ['exclusion', 'a third holder of two permits', withCalls(permit(500), permit(510), permit(520))],
    ['exclusion', 'two runs of the job at once', withCalls(run(500, 1), run(505, 2))],
    ['ticks', 'a tick that runs twice', withCalls(run(500, 1), run(600, 1))],
    ['ticks', 'a skipped tick that runs', { ...withCalls(run(500, 1)), skipped: [1] }],
    [
      'replicas',
      'a grant that no replica had',
      { faults: [{ name: 'failover', from: 50, to: 150, recovery: 1, unconfirmed: { from: 50, to: 150 } }] },
    ],
    ['tokens', 'a token that falls', withCalls(hold(3000, 3100, { token: 99 }))],
    [
      'tokens',
      'a token that falls after a flush',
      { ...withCalls(hold(3000, 3100, { token: 99 })), faults: wipe('command', 2500) },
    ],
    ['tokens', 'a token used twice', withCalls(hold(3000, 3100, { token: 100 }))],
    ['updates', 'a lost update', { counters: counters(1, 2) }],
    ['deadlines', 'a late entry', withCalls(hold(9000, 9100, { startedAt: 5000 }))],
    ['deadlines', 'a slow release', withCalls(hold(3000, 3100, { endedAt: 6000 }))],
    ['deadlines', 'a call with no end', withCalls(hold(3000, 3100, { endedAt: undefined }))],
    ['outcomes', 'a lost hold that resolves', withCalls(hold(3000, 3100, { validUntil: 3050 }))],
    ['outcomes', 'a body that ran for a busy call', withCalls(hold(3000, 3100, { outcome: 'LOCK_BUSY' }))],
    ['leftovers', 'a key that stays', { leftovers: ['a key'] }],
    ['progress', 'no updates', { counters: counters(0, 0) }],
    ['progress', 'no renewed hold', { calls: [hold(100, 200)] }],
    ['progress', 'no recovery', { faults: [{ name: 'cut', from: 1, to: 2 }] }],
  ])('objects on %s to %s', (rule, _case, changes) => {
    expect(new Set(judge(changes).violations.map((each) => each.rule))).toEqual(new Set([rule]));
  });

  it('accepts readers together, holders of permits, and a wait that was long because its process stood still', () => {
    const paused = { life: { ...life, stalls: [{ from: 5500, to: 8000 }] }, startedAt: 5000 };
    const readers = [hold(3000, 3100, { mode: 'read' }), hold(3010, 3090, { mode: 'read' })];
    expect(
      judge(withCalls(...readers, permit(500), permit(510), hold(9000, 9100, paused))).violations,
    ).toEqual([]);
  });

  it('counts apart the overlaps that only fencing can catch', () => {
    const stale = hold(3000, 6000, { validUntil: 3100, outcome: 'LOCK_LOST' });
    const newcomer = hold(500, 600, { life: { ...life, readyAt: 450, released: true } });
    const findings = judge({ ...withCalls(newcomer, stale, hold(4000, 4100)), faults: wipe('restart', 400) });
    expect(findings).toMatchObject({ violations: [], overlapsAfterWipe: 1, staleBodies: new Set([stale]) });
  });
});

it('finds the longest time with no grant for each kind of fault that struck alone', () => {
  const calls = [900, 1100, 2600, 2700, 5100, 5900, 9900].map((from) => hold(from, from + 10));
  const faults = [
    { name: 'freeze', from: 1000, to: 2000, recovery: 700 },
    { name: 'freeze', from: 5000, to: 5100, recovery: 900 },
    { name: 'kill + freeze', from: 6000, to: 7000, recovery: 3000 },
  ];
  expect([...longestPauses({ calls, faults })]).toEqual([['freeze', { longest: 1500, afterFault: 800 }]]);
});
