import { inspect } from 'node:util';
import { Command, Option } from 'commander';
import { wholeNumber } from '../support/arguments.js';
import { explore } from './explore.js';
import { PLANTED_BUGS } from './planted-bugs.js';
import { THEME_NAMES } from './themes.js';
import { simulate } from './simulation.js';

const options = new Command('npm run test:simulation --')
  .description('Runs real engines in virtual time under faults, and checks them against the guarantees.')
  .option('--seed <number>', 'of the first scenario', wholeNumber, 1)
  .option('--runs <number>', 'how many scenarios', wholeNumber, 100_000)
  .option('--failures <number>', 'stop after so many', wholeNumber, 10)
  .option('--trace', 'show the scenario of --seed, and every step of it')
  .addOption(new Option('--theme <name>', 'of every scenario').choices(THEME_NAMES))
  .addOption(
    new Option('--bug <name>', 'plant it, to see the checks fail').choices(Object.keys(PLANTED_BUGS)),
  )
  .parse()
  .opts();

const { theme = PLANTED_BUGS[options.bug]?.theme } = options;

async function replay() {
  const { scenario, trace, violations } = await simulate(options.seed, { ...options, theme });
  // The trace shows the calls.
  const setting = { ...scenario, callers: undefined };
  console.log([inspect(setting, { depth: null, breakLength: 200 }), ...trace].join('\n'));
  return violations.length === 0;
}

async function search() {
  // The stacks of refusals would only cost time. --trace shows them.
  Error.stackTraceLimit = 0;
  const startedAt = performance.now();
  const { played, failures, reached } = await explore({
    seed: options.seed,
    runs: options.runs,
    ...options,
    theme,
  });
  console.table(Object.fromEntries(Object.entries(reached).sort()));
  for (const { seed, rule, detail } of failures) console.log(`--seed ${seed}: ${rule}: ${detail}`);
  const seconds = ((performance.now() - startedAt) / 1000).toFixed(1);
  console.log(`${played} scenarios in ${seconds} s, of which ${failures.length} failed.`);
  return failures.length === 0;
}

void (options.trace ? replay() : search()).then((passed) => (process.exitCode = passed ? 0 : 1));
