import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { Command, Option } from 'commander';
import { wholeNumber } from '../support/arguments.js';
import { check, type Findings } from './checker.js';
import type { FaultRecord, History } from './history.js';
import { longestPauses } from './pauses.js';
import { runChaos } from './run.js';
import { STAGES } from './stages.js';

const VIOLATIONS_SHOWN = 10;

const { topology: topologies, ...plan } = new Command('npm run test:chaos --')
  .description('Runs workers on real servers under faults, and checks their history against the guarantees.')
  .option('--seed <number>', 'fixes the faults and the calls, but not their timing', wholeNumber, 1)
  .addOption(
    new Option('--topology <names...>', 'run side by side')
      .choices(Object.keys(STAGES))
      .default(Object.keys(STAGES)),
  )
  .option('--faults <number>', 'on each topology (default: one of each kind)', wholeNumber)
  .option('--only <kinds...>', 'the kinds of fault to draw from')
  .addOption(
    new Option('--without <safeguard>', 'shows the checker failing').choices(['renewal', 'wait', 'fencing']),
  )
  .parse()
  .opts();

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

async function main() {
  process.env.REDIS_SERVER = execFileSync(
    process.execPath,
    [join(__dirname, '../../scripts/find-redis.mjs')],
    {
      encoding: 'utf8',
      stdio: ['inherit', 'pipe', 'inherit'],
    },
  ).trim();
  // By way of `exit`, on which the servers are killed.
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1));

  const table = {};
  const pauses = {};
  const problems: string[] = [];
  const runOn = async (topology) => {
    const onFault = ({ name, from, to, recovery }: FaultRecord) =>
      console.log(
        `${topology}: ${name} for ${seconds(to - from)}, ${recovery === undefined ? 'NO RECOVERY' : `recovered in ${seconds(recovery)}`}`,
      );
    const history = await runChaos({ ...plan, topology, onFault });
    const findings = check(history);
    for (const [name, value] of Object.entries(figures(history, findings)))
      (table[name] ??= {})[topology] = value;
    for (const [kind, { longest, afterFault }] of longestPauses(history))
      (pauses[kind] ??= {})[topology] = `${(longest / 1000).toFixed(1)} (${(afterFault / 1000).toFixed(1)})`;
    for (const { rule, detail } of findings.violations.slice(0, VIOLATIONS_SHOWN))
      problems.push(`${topology}, ${rule}: ${detail}`);
  };
  await Promise.all(
    topologies.map((topology) =>
      runOn(topology).catch((error) => problems.push(`${topology} could not be run: ${error.stack}`)),
    ),
  );

  console.table(table, topologies);
  console.log(
    'The most seconds in which no lock was granted, and in brackets the most after the fault had ended:',
  );
  console.table(pauses, topologies);
  console.log(
    [...problems, `${problems.length > 0 ? 'FAILED' : 'Passed'} with seed ${plan.seed}.`].join('\n'),
  );
  process.exitCode = problems.length > 0 ? 1 : 0;
}

void main();
