import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { Command } from 'commander';
import { format, resolveConfig } from 'prettier';
import { drawChart } from './chart.js';
import { Race } from './race.js';
import { type Outcome, table, tableOf } from './report.js';
import { measureHttp, measureLimits } from './solo.js';
import { targets } from './targets.js';
import { REDISSON, workloads } from './workloads.js';

const GROUPS = ['headline', 'interfaces', 'modes', 'scale', 'topologies', 'limits', 'http', 'stores'];
const root = join(__dirname, '..');
const program = new Command('npm run bench --')
  .argument('[groups...]', `any of ${GROUPS.join(', ')}`, ['headline'])
  .option('--only <pattern>', 'only workloads whose title matches')
  .option('--peers <pattern>', 'only peers whose name matches')
  .option('--rounds <count>', 'rounds for each contender', Number, 5)
  .option('--ms <length>', 'length of a round', Number, 1000)
  .option('--write', 'put the tables and the chart in docs/')
  .parse();
const { only = '', peers = '', rounds, ms, write } = program.opts();

/** Redisson's jars, or nothing on a machine without Java and Maven. */
function fetchRedisson() {
  const jars = join(root, '.cache/redisson');
  const args = [
    '-q',
    '-f',
    join(__dirname, 'redisson'),
    'dependency:copy-dependencies',
    `-DoutputDirectory=${jars}`,
  ];
  if (
    spawnSync('javac', ['-version']).status === 0 &&
    (existsSync(jars) || spawnSync('mvn', args).status === 0)
  ) {
    return join(jars, '*');
  }
  console.error('Leaving out Redisson, which needs a JDK and Maven.');
}

async function race(group: string) {
  const chosen = workloads
    .filter((each) => each.group === group && new RegExp(only).test(each.title))
    .map((each) => ({ ...each, peers: each.peers.filter((peer) => new RegExp(peers).test(peer)) }));
  const javaClassPath = chosen.some((each) => each.peers.includes(REDISSON)) ? fetchRedisson() : undefined;
  const outcomes: Outcome[] = [];
  for (const name of new Set(chosen.map(({ target }) => target))) {
    const target = await targets[name]();
    const contest = new Race(target, { rounds, ms, javaClassPath });
    for (const workload of chosen.filter((each) => each.target === name)) {
      console.error(`${group}: ${workload.title}`);
      outcomes.push({ workload, results: await contest.run(workload) });
    }
    await contest.close();
    await target.stop();
  }
  if (write && group === 'headline') writeFileSync(join(root, 'docs/performance.svg'), drawChart(outcomes));
  return tableOf(group, outcomes);
}

async function measure(group: string) {
  if (group !== 'limits' && group !== 'http') return race(group);
  const rows = [];
  for await (const row of group === 'http' ? measureHttp(rounds, ms) : measureLimits(rounds)) rows.push(row);
  return table(['Workload', 'Result'], rows);
}

async function replaceTable(group: string, text: string) {
  const file = join(root, 'docs', group === 'stores' ? 'stores.md' : 'performance.md');
  const marked = new RegExp(`(<!-- bench: ${group} -->\\n)[^]*?(<!-- /bench -->)`);
  const page = readFileSync(file, 'utf8').replace(marked, (_, start, end) => `${start}\n${text}\n\n${end}`);
  writeFileSync(file, await format(page, { ...(await resolveConfig(file)), filepath: file }));
}

async function main() {
  const groups: string[] = program.processedArgs[0];
  if (!groups.every((group) => GROUPS.includes(group)))
    program.error(`The groups are: ${GROUPS.join(', ')}.`);
  if (!existsSync(join(__dirname, 'peers/node_modules'))) {
    execFileSync('npm', ['ci'], { cwd: join(__dirname, 'peers'), stdio: 'inherit' });
  }
  const findRedis = [join(root, 'scripts/find-redis.mjs')];
  process.env.REDIS_SERVER = execFileSync(process.execPath, findRedis, { encoding: 'utf8' }).trim();
  const redis = /v=(\S+)/.exec(
    execFileSync(process.env.REDIS_SERVER, ['--version'], { encoding: 'utf8' }),
  )[1];
  console.log(`${cpus().length} x ${cpus()[0].model}, Node ${process.versions.node}, Redis ${redis}`);
  for (const group of groups) {
    const text = await measure(group);
    console.log(`\n${await format(text, { parser: 'markdown' })}`);
    if (write) await replaceTable(group, text);
  }
}

void main();
