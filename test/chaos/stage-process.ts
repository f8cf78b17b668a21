import { check, type Findings } from './checker.js';
import type { FaultRecord, History } from './history.js';
import { longestPauses } from './pauses.js';
import { runChaos } from './run.js';

// Each stage has a process of its own, since its proxies would stand still whenever another stage is busy.
const plan = JSON.parse(process.argv[2]);
const VIOLATIONS_SHOWN = 10;

const seconds = (ms: number) => `${(ms / 1000).toFixed(1)} s`;

function figures({ calls: all, faults, skipped, counters, fencedOff }: History, findings: Findings) {
  const calls = all.filter(({ tick }) => tick === undefined);
  const ended = (outcome: string) => calls.filter((call) => call.outcome === outcome).length;
  const recoveries = faults.map(({ recovery }) => recovery ?? Infinity).sort((one, other) => one - other);
  return {
    faults: faults.length,
    calls: calls.length,
    resolved: ended('resolved'),
    busy: ended('LOCK_BUSY'),
    unavailable: ended('LOCK_UNAVAILABLE'),
    lost: ended('LOCK_LOST'),
    'ticks run': all.length - calls.length,
    'ticks reported as skipped': new Set(skipped).size,
    'acknowledged updates': Object.values(counters).reduce((sum, { acknowledged }) => sum + acknowledged, 0),
    'bodies overlapping after held was false': findings.staleBodies.size,
    'valid holds overlapping after a wipe': findings.overlapsAfterWipe,
    'accesses refused by fencing': fencedOff,
    'longest wait': seconds(findings.longestWait),
    'median recovery': seconds(recoveries[recoveries.length >> 1]),
    'longest recovery': seconds(recoveries.at(-1)),
    violations: findings.violations.length,
  };
}

function onFault({ name, from, to, recovery }: FaultRecord) {
  const after = recovery === undefined ? 'NO RECOVERY' : `recovered in ${seconds(recovery)}`;
  process.send({ type: 'fault', line: `${name} for ${seconds(to - from)}, ${after}` });
}

async function main() {
  // By way of `exit`, on which the servers are killed.
  for (const event of ['SIGINT', 'SIGTERM', 'disconnect']) process.once(event, () => process.exit(1));
  const history = await runChaos({ ...plan, onFault });
  const findings = check(history);
  const pauses = [...longestPauses(history)].map(([kind, { longest, afterFault }]) => [
    kind,
    `${(longest / 1000).toFixed(1)} (${(afterFault / 1000).toFixed(1)})`,
  ]);
  const problems = findings.violations
    .slice(0, VIOLATIONS_SHOWN)
    .map(({ rule, detail }) => `${rule}: ${detail}`);
  const report = { figures: Object.entries(figures(history, findings)), pauses, problems };
  process.send({ type: 'report', ...report }, () => process.exit(0));
}

void main();
