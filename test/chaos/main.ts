import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { Command, Option } from 'commander';
import { times } from '../../lib/testing/fleet.js';
import { wholeNumber } from '../support/arguments.js';
import { Child } from '../support/child.js';
import { STAGES } from './stages.js';

const {
  topology: topologies,
  sideBySide,
  ...plan
} = new Command('npm run test:chaos --')
  .description('Runs workers on real servers under faults, and checks their history against the guarantees.')
  .option('--seed <number>', 'fixes the faults and the calls, but not their timing', wholeNumber, 1)
  .addOption(
    new Option('--topology <names...>', 'what to run on')
      .choices(Object.keys(STAGES))
      .default(Object.keys(STAGES)),
  )
  .option('--faults <number>', 'on each topology (default: one of each kind)', wholeNumber)
  .option('--side-by-side <number>', 'how many topologies run at once', wholeNumber, 4)
  .option('--only <kinds...>', 'the kinds of fault to draw from')
  .addOption(
    new Option('--without <safeguard>', 'shows the checker failing').choices(['renewal', 'wait', 'fencing']),
  )
  .parse()
  .opts();

async function main() {
  process.env.REDIS_SERVER = execFileSync(
    process.execPath,
    [join(__dirname, '../../scripts/find-redis.mjs')],
    {
      encoding: 'utf8',
      stdio: ['inherit', 'pipe', 'inherit'],
    },
  ).trim();

  const table = {};
  const pauses = {};
  const problems: string[] = [];
  const runOn = async (topology: string) => {
    const child = new Child(join(__dirname, 'stage-process.ts'), { ...plan, topology });
    child.process.on('message', ({ line }) => line && console.log(`${topology}: ${line}`));
    await child.exited;
    const report = child.messages.find(({ type }) => type === 'report');
    if (!report) return problems.push(`${topology} could not be run: ${child.output}`);
    for (const [name, value] of report.figures) (table[name] ??= {})[topology] = value;
    for (const [kind, pause] of report.pauses) (pauses[kind] ??= {})[topology] = pause;
    problems.push(...report.problems.map((problem) => `${topology}, ${problem}`));
  };
  const waiting = topologies.values();
  await times(sideBySide, async () => {
    for (const topology of waiting) await runOn(topology);
  });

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
