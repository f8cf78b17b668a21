import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { Command } from 'commander';
import { format, resolveConfig } from 'prettier';
import { buildReleased } from '../test/support/released.js';
import { measureArrivals } from './arrivals.js';
import { drawChart } from './chart.js';
import { Contest, type Options } from './contest.js';
import { measureLoop } from './loops.js';
import { againstReleased, type Outcome, table, tableOf, withoutReleased } from './report.js';
import { measureHttp, measureLimits } from './solo.js';
import { targets } from './targets.js';
import { fetchRedisson, findRedis, installPeers, root } from './tools.js';
import { OURS, REDISSON, RELEASED, type Workload, workloads } from './workloads.js';

const IN_DOCS = ['arrivals', 'peers', 'loops', 'interfaces', 'limits', 'stores'];
const TABLES = [...IN_DOCS, 'extra'];
const program = new Command('npm run bench --')
  .argument('[tables...]', `any of ${TABLES.join(', ')}`, IN_DOCS)
  .option('--only <pattern>', 'only rows whose title or store matches')
  .option('--against <pattern>', 'beside ours, only contenders whose name matches')
  .option('--released', 'also run the last release, built from git')
  .option('--no-limit', 'do not look for the highest rate of arrivals')
  .option('--rounds <count>', 'rounds for each contender', Number, 5)
  .option('--ms <length>', 'length of a round; arrivals run for a multiple of all rounds', Number, 250)
  .option('--write', 'put the tables and the chart in docs/')
  .parse();
const { only, against, released, limit, rounds, ms, write } = program.opts();
const tables: string[] = program.processedArgs[0];

const matches = (pattern = '', text: string) => new RegExp(pattern, 'i').test(text);
const progress = (text: string) => console.error(`[${Math.round(process.uptime())} s] ${text}`);

/** A part that fails does not cost the other figures, but fails the run. */
async function attempt(work: () => Promise<unknown>, recover?: () => Promise<unknown>) {
  try {
    await work();
  } catch (error) {
    progress(`FAILED: ${error.message}`);
    process.exitCode = 1;
    await recover?.();
  }
}

async function measureRow(contest: Contest, workload: Workload): Promise<Outcome> {
  const { javaClassPath, releasedEntry } = contest.options;
  const others = workload.others.filter((name) =>
    name === RELEASED ? releasedEntry : matches(against, name) && (name !== REDISSON || javaClassPath),
  );
  const measure = workload.settings.rate ? measureArrivals : measureLoop;
  const findLimit = workload.findLimit && limit;
  const outcome = {
    workload,
    results: await measure(contest, { ...workload, findLimit }, [OURS, ...others]),
  };
  console.error(
    tableOf(workload.settings.rate ? 'arrivals' : 'loops', [outcome])
      .split('\n')
      .at(-1),
  );
  return outcome;
}

/** Rows on one target run together, whatever their table, so that processes start and warm up once. */
async function measureRows(rows: Workload[], options: Options) {
  const outcomes: Outcome[] = [];
  for (const name of new Set(rows.map(({ target }) => target))) {
    await attempt(async () => {
      const target = await targets[name]();
      const contest = new Contest(target, options);
      for (const row of rows.filter((each) => each.target === name)) {
        progress(`${row.table}, ${name}: ${row.title}`);
        await attempt(
          async () => outcomes.push(await measureRow(contest, row)),
          () => contest.reset(),
        );
      }
      await contest.close();
      await target.stop();
    });
  }
  return outcomes.toSorted((a, b) => rows.indexOf(a.workload) - rows.indexOf(b.workload));
}

async function measureAlone() {
  const rows = [];
  progress('limits');
  for (const measure of [measureLimits, measureHttp]) {
    await attempt(async () => {
      for await (const row of measure()) rows.push(row);
    });
  }
  return table(['Workload', 'Result'], rows);
}

/** Prints a part of the docs. With `--write`, it replaces the text between that part's markers. */
async function publish(name: string, text: string) {
  console.log(`\n${name}\n\n${await format(text, { parser: 'markdown' })}`);
  if (!write) return;
  const file = join(root, 'docs', name === 'stores' ? 'stores.md' : 'performance.md');
  const marked = new RegExp(`(<!-- bench: ${name} -->\\n)[^]*?(<!-- /bench -->)`);
  const page = readFileSync(file, 'utf8').replace(marked, (_, start, end) => `${start}\n${text}\n\n${end}`);
  writeFileSync(file, await format(page, { ...(await resolveConfig(file)), filepath: file }));
}

function describeMachine() {
  const redis = /v=(\S+)/.exec(
    execFileSync(process.env.REDIS_SERVER, ['--version'], { encoding: 'utf8' }),
  )[1];
  return `Measured on ${cpus().length} cores (${cpus()[0].model}), with Node ${process.versions.node} and Redis ${redis}.`;
}

async function main() {
  if (!tables.every((name) => TABLES.includes(name))) program.error(`The tables are: ${TABLES.join(', ')}.`);
  if (write && (only || against || !limit)) program.error('--write takes whole tables only.');
  const rows = workloads.filter(
    (row) => tables.includes(row.table) && matches(only, `${row.target}: ${row.title}`),
  );
  const alone = tables.includes('limits') && !only;
  if (rows.length === 0 && !alone) program.error('No row matches --only.');

  installPeers();
  process.env.REDIS_SERVER = findRedis();
  const needsJava = matches(against, REDISSON) && rows.some(({ others }) => others.includes(REDISSON));
  const javaClassPath = needsJava ? fetchRedisson() : undefined;
  const releasedEntry = released ? join(buildReleased(), 'dist/esm/src/index.js') : undefined;
  const outcomes = await measureRows(rows, { rounds, ms, javaClassPath, releasedEntry });

  await publish('machine', describeMachine());
  for (const name of new Set(outcomes.map(({ workload }) => workload.table))) {
    const own = withoutReleased(outcomes.filter(({ workload }) => workload.table === name));
    await publish(name, tableOf(name, own));
    if (write && name === 'peers') writeFileSync(join(root, 'docs/performance.svg'), drawChart(own as never));
  }
  if (released) await publish('released', againstReleased(outcomes));
  if (alone) await publish('limits', await measureAlone());
  progress('done');
  // A part that failed may have left a server running, which ends with this process.
  process.exit();
}

void main();
