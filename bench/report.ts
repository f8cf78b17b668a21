import type { ArrivalResult } from './arrivals.js';
import type { LoopResult } from './loops.js';
import { NODE_PEERS, OURS, PEER, PEER_WITH_WAIT, RELEASED, type Workload } from './workloads.js';

export interface Outcome<Result = LoopResult | ArrivalResult> {
  workload: Workload;
  /** Ours comes first. */
  results: Result[];
}

export const whole = (value: number) => Math.round(value).toLocaleString('en-US');

export function table(header: string[], rows: string[][]) {
  return [header, header.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

const named = <R extends { name: string }>(results: R[], name: string) =>
  results.find((result) => result.name === name);
const times = (ratio: number) => (Number.isFinite(ratio) ? `${ratio.toFixed(2)}x` : '');
const rate = (result?: LoopResult) => (result ? `${whole(result.rate)} ±${whole(result.spread * 100)}%` : '');
const millis = (value: number) => (value < 100 ? value.toFixed(1) : whole(value));

function latencies(result?: ArrivalResult) {
  if (!result) return '';
  const { p50, p99, limit } = result;
  return [millis(p50), millis(p99), ...(limit === undefined ? [] : [whole(limit)])].join(' / ');
}

function bestPeer(results: LoopResult[]) {
  return results.filter(({ name }) => NODE_PEERS.includes(name)).toSorted((a, b) => b.rate - a.rate)[0];
}

function arrivals(outcomes: Outcome<ArrivalResult>[]) {
  const rows = outcomes.map(({ workload, results }) => {
    const contenders = [OURS, PEER, PEER_WITH_WAIT].map((name) => named(results, name));
    const [ours, peer] = contenders;
    const ratios = peer ? `${times(ours.p50 / peer.p50)} / ${times(ours.p99 / peer.p99)}` : '';
    return [workload.title, whole(workload.settings.rate), ...contenders.map(latencies), ratios];
  });
  return table(['Workload', 'Calls/s', 'Ours', 'Peer', 'Peer + `WAIT`', "Our time, of the peer's"], rows);
}

/** A row for each workload, with the best peer on it. */
function loops(outcomes: Outcome<LoopResult>[]) {
  const rows = outcomes.map(({ workload, results }) => {
    const [[ours, ...others], peer] = [results, bestPeer(results)];
    const baselines = others
      .filter(({ name }) => !NODE_PEERS.includes(name))
      .map((other) => `${times(ours.rate / other.rate)} ${other.name.replace(PEER, 'peer')}`);
    const cpu = [ours, peer].flatMap((result) => (result ? whole(result.redisCpu) : [])).join(' / ');
    return [workload.title, rate(ours), rate(peer), times(ours.rate / peer?.rate), cpu, baselines.join(', ')];
  });
  return table(['Workload', 'Ours', 'Best peer', 'We are', 'Redis CPU, µs', 'Also'], rows);
}

/** A row for each contender, and a column for each workload. */
function byContender(outcomes: Outcome<LoopResult>[], ownName: string) {
  const names = outcomes[0].results.map(({ name }) => name);
  const rows = names.map((name) => [
    name === OURS ? ownName : name,
    ...outcomes.map(({ results }) => rate(named(results, name))),
  ]);
  return [['', ...outcomes.map(({ workload }) => workload.title)], rows] as [string[], string[][]];
}

function peers(outcomes: Outcome<LoopResult>[]) {
  const [header, rows] = byContender(outcomes, OURS);
  const ratios = outcomes.map(({ results }) => times(results[0].rate / bestPeer(results)?.rate));
  return table(header, [...rows, ['**Against the best Node peer**', ...ratios]]);
}

/** A row for each store, and a column for each of its workloads. */
function stores(outcomes: Outcome<LoopResult>[]) {
  const titles = [...new Set(outcomes.map(({ workload }) => workload.title))];
  const cell = (store: string, title: string) =>
    rate(outcomes.find(({ workload }) => workload.target === store && workload.title === title)?.results[0]);
  const names = [...new Set(outcomes.map(({ workload }) => workload.target))];
  return table(
    ['Store', ...titles],
    names.map((store) => [store, ...titles.map((title) => cell(store, title))]),
  );
}

const interfaces = (outcomes: Outcome<LoopResult>[]) => table(...byContender(outcomes, 'decorator'));

export function tableOf(name: Workload['table'], outcomes: Outcome[]) {
  return { arrivals, loops, peers, interfaces, stores, extra: loops }[name](outcomes as never);
}

/** The docs describe today's version, so the released one has a table of its own. */
export function withoutReleased(outcomes: Outcome[]) {
  return outcomes.map((each) => ({ ...each, results: each.results.filter(({ name }) => name !== RELEASED) }));
}

export function againstReleased(outcomes: Outcome[]) {
  const rows = outcomes.flatMap(({ workload, results }) => {
    const [ours, old] = [results[0], named(results, RELEASED)];
    if (!old) return [];
    const cells =
      'rate' in ours && 'rate' in old
        ? [rate(ours), rate(old), `${times(ours.rate / old.rate)} the rate`]
        : [ours, old]
            .map(({ p50, p99 }: ArrivalResult) => `p50 ${millis(p50)}, p99 ${millis(p99)} ms`)
            .concat('');
    return [[`${workload.table}: ${workload.title}`, ...cells]];
  });
  return table(['Workload', 'Ours', RELEASED, 'We are'], rows);
}
