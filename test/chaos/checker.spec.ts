import { check } from './checker.js';
import { type CallRecord, type FaultRecord, type History, KEYS } from './history.js';

const life = { readyAt: 0, stalls: [] };

/** A call that waits 10 ms, and is valid for all of its body. */
function hold(from: number, to: number, facts: Partial<CallRecord> = {}): CallRecord {
  const times = { startedAt: from - 10, enteredAt: from, validUntil: to, leftAt: to, endedAt: to + 1 };
  return { life, keys: ['k1'], mode: 'exclusive', token: from, outcome: 'resolved', ...times, ...facts };
}

const withCalls = (...calls: CallRecord[]) => ({ calls: [hold(100, 2000), ...calls] });
const counters = (value: number, acknowledged: number) =>
  Object.fromEntries(KEYS.map((key) => [key, { value, acknowledged }]));
const judge = (changes: Partial<History>) =>
  check({ ...withCalls(), faults: [], counters: counters(1, 1), fencedOff: 0, leftovers: [], ...changes });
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

  it('accepts readers together, and a wait that was long because its process stood still', () => {
    const paused = { life: { ...life, stalls: [{ from: 5500, to: 8000 }] }, startedAt: 5000 };
    const readers = [hold(3000, 3100, { mode: 'read' }), hold(3010, 3090, { mode: 'read' })];
    expect(judge(withCalls(...readers, hold(9000, 9100, paused))).violations).toEqual([]);
  });

  it('counts apart the overlaps that only fencing can catch', () => {
    const stale = hold(3000, 6000, { validUntil: 3100, outcome: 'LOCK_LOST' });
    const newcomer = hold(500, 600, { life: { ...life, readyAt: 450 } });
    const findings = judge({ ...withCalls(newcomer, stale, hold(4000, 4100)), faults: wipe('restart', 400) });
    expect(findings).toMatchObject({ violations: [], overlapsAfterWipe: 1, staleBodies: new Set([stale]) });
  });
});
