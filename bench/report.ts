import type { Result } from './race.js';
import { FLOOR, REDISSON, type Workload } from './workloads.js';

export interface Outcome {
  workload: Workload;
  /** Ours comes first. */
  results: Result[];
}

export const whole = (value: number) => Math.round(value).toLocaleString('en-US');

export function table(header: string[], rows: string[][]) {
  return [header, header.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

const rate = ({ rate, lowest, highest }: Result) =>
  `${whole(rate)} ±${whole((50 * (highest - lowest)) / rate)}%`;
const ratio = (ours: Result, other?: Result) => (other ? `${(ours.rate / other.rate).toFixed(2)}x` : '');
const p99 = ({ p99 }: Result) => (p99 ? whole(p99) : '');
const cpu = ({ redisCpu }: Result) => redisCpu.toFixed(1);

export const label = ({ name }: Result) => (name === 'ours' ? 'this package' : name.replace('ours:', ''));

function bestNodePeer(results: Result[]) {
  const peers = results.filter(({ name }) => !name.startsWith('ours') && name !== FLOOR && name !== REDISSON);
  return peers.toSorted((a, b) => b.rate - a.rate)[0];
}

/** A row for each contender. */
function inFull(outcomes: Outcome[]) {
  const rows = outcomes.flatMap(({ workload, results }) =>
    results.map((result, index) => [
      index === 0 ? `**${workload.title}**` : '',
      label(result),
      rate(result),
      index === 0 ? '' : ratio(results[0], result),
      p99(result),
      cpu(result),
    ]),
  );
  return table(['Workload', 'Contender', 'Calls/s', 'We are', 'p99 wait, ms', 'Redis CPU, µs'], rows);
}

/** A row for each workload, with the best peer on it. */
function inBrief(outcomes: Outcome[]) {
  const rows = outcomes.map(({ workload, results }) => {
    const [ours, peer] = [results[0], bestNodePeer(results)];
    const pair = (figure) => (figure(ours) ? `${figure(ours)} / ${figure(peer)}` : '');
    return [
      workload.title,
      rate(ours),
      `${rate(peer)} (${peer.name})`,
      ratio(ours, peer),
      pair(p99),
      pair(cpu),
    ];
  });
  return table(['Workload', 'Ours, calls/s', 'Best peer', 'We are', 'p99 wait, ms', 'Redis CPU, µs'], rows);
}

/** A column for each way to call ours. */
function byInterface(outcomes: Outcome[]) {
  const header = ['Workload', 'decorator', ...outcomes[0].results.slice(1).map(label)];
  return table(
    header,
    outcomes.map(({ workload, results }) => [workload.title, ...results.map(rate)]),
  );
}

/** A row for each store, and a column for each of its workloads. */
function byStore(outcomes: Outcome[]) {
  const stores = [...new Set(outcomes.map(({ workload }) => workload.target))];
  const of = (store: string) => outcomes.filter(({ workload }) => workload.target === store);
  const header = ['Store', ...of(stores[0]).map(({ workload }) => workload.title)];
  return table(
    header,
    stores.map((store) => [store, ...of(store).map(({ results }) => rate(results[0]))]),
  );
}

export function tableOf(group: string, outcomes: Outcome[]) {
  return ({ headline: inFull, interfaces: byInterface, stores: byStore }[group] ?? inBrief)(outcomes);
}
