import type { TargetName } from './targets.js';

export const OURS = 'this package';
export const RELEASED = 'version 0.1.0';
/** Ours on a Redis with default settings, beside a target that needs another stored form. */
export const PLAIN = 'ours on a plain Redis';
export const PEER = 'redis-semaphore';
export const PEER_WITH_WAIT = 'redis-semaphore + WAIT';
export const REDISSON = 'Redisson (Java)';
export const FLOOR = 'SET NX (floor)';
export const INTERFACES = ['withLock', 'handle', 'metrics'];
export const NODE_PEERS = [PEER, 'redlock-universal', '@sesamecare-oss/redlock', 'node-redisson', 'murlock'];
/** The two that are fastest in the table of peers. */
const LEADERS = NODE_PEERS.slice(0, 2);

export interface Workload {
  table: 'arrivals' | 'loops' | 'peers' | 'interfaces' | 'stores' | 'extra';
  title: string;
  target: TargetName;
  processes: number;
  /** What `worker.mjs` takes. With `rate`, calls arrive at random, and `callers` only serves the warm-up. */
  settings: { callers: number; keys: string; body: string; reads: number; mode: string; rate?: number };
  /** The contenders beside ours. */
  others: string[];
  /** How many times longer than a loop it runs, so that a low rate still gives enough calls. */
  length?: number;
  /** Also looks for the highest rate. */
  findLimit?: boolean;
}

type Shape = Partial<Workload['settings']> & { processes: number };

const distinct = { processes: 1, callers: 64, keys: 'distinct', body: 'none' };
const lone = { ...distinct, callers: 1 };
const hot = { processes: 3, callers: 16, keys: 'one', body: 'counter' };
const CALLERS = { '64 callers, distinct keys': distinct, '3 x 16 callers, one key': hot, 'one caller': lone };

function row(table: Workload['table'], title: string, shape: Shape, rest: Partial<Workload> = {}): Workload {
  const { processes, ...own } = shape;
  const settings = { reads: 0, mode: 'exclusive', ...own } as Workload['settings'];
  return { table, title, processes, settings, target: 'Redis', others: LEADERS, ...rest };
}

function arrivals(title: string, shape: Partial<Shape>, rest: Partial<Workload> = {}) {
  const others = [PEER, PEER_WITH_WAIT, RELEASED];
  const all = { target: 'distant' as const, others, length: 2, findLimit: true, ...rest };
  return row('arrivals', title, { processes: 3, callers: 4, body: 'update', ...shape }, all);
}

/** The rows of a topology: two for the docs, and a hot key on request. */
function topology(name: string, target: TargetName, others: string[]) {
  return [
    row('loops', `${name}: 64 callers`, distinct, { target, others }),
    row('loops', `${name}: one caller`, lone, { target, others }),
    row('extra', `${name}: 3 x 16 callers, one key`, hot, { target, others }),
  ];
}

const eachShape = (table: Workload['table'], rest: Partial<Workload>) =>
  Object.entries(CALLERS).map(([title, shape]) => row(table, title, shape, rest));

const everyone = { others: [...NODE_PEERS, FLOOR, REDISSON, RELEASED] };
const multiKeyPeer = { others: ['@sesamecare-oss/redlock'] };
const onePeer = { others: [PEER] };
const STORES = ['Redis', 'RedLock', 'Redisson', 'PostgreSQL', 'MariaDB', 'etcd', 'ZooKeeper'] as const;

export const workloads: Workload[] = [
  arrivals('1,000 keys', { keys: 'thousand', rate: 1000, callers: 16 }),
  arrivals('Zipf over 1,000 keys', { keys: 'zipf', rate: 500 }),
  arrivals('one key', { keys: 'one', rate: 50 }, { length: 3 }),
  // A lock that polls is taken for three round trips a call, so it can serve about 150 calls a second.
  arrivals("one key, near the peer's limit", { keys: 'one', rate: 120 }, { length: 5, findLimit: false }),
  arrivals('one key, 95% reads', { keys: 'one', rate: 100, reads: 0.95 }),
  arrivals('8 permits', { keys: 'one', rate: 500, mode: 'semaphore', body: 'twoGets' }),

  ...eachShape('peers', everyone),
  row('peers', '3 x 16 callers, one key, 95% reads', { ...hot, reads: 0.95 }, everyone),

  ...topology('Replica', 'replicated', [...LEADERS, PEER_WITH_WAIT]),
  ...topology('No TTL', 'evicting', [PEER, PLAIN]),
  ...topology('A script for each slot', 'slotted', [PEER, PLAIN]),
  ...topology('Cluster', 'cluster', LEADERS),
  ...topology('RedLock', 'RedLock', LEADERS),
  row('loops', 'Fair: 3 x 16 callers, one key', { ...hot, mode: 'fair' }),
  row('loops', '100 keys in one call', { ...lone, keys: 'hundred', mode: 'multi' }, multiKeyPeer),
  row(
    'loops',
    '2 of 10 keys: 3 x 16 callers',
    { ...hot, keys: 'accounts', body: 'get', mode: 'multi' },
    multiKeyPeer,
  ),
  row('loops', '`@RunOnce`: 64 callers', { ...distinct, mode: 'once' }, onePeer),
  row('loops', '`@RunOnce`: one caller', { ...lone, mode: 'once' }, onePeer),

  ...eachShape('interfaces', { others: INTERFACES }),
  ...STORES.flatMap((target) => eachShape('stores', { target, others: [] })),

  row('extra', '95% reads, the body is a GET', { ...hot, body: 'get', reads: 0.95 }, onePeer),
  row('extra', 'Fair: 64 callers', { ...distinct, mode: 'fair' }),
  row('extra', '8 permits: 3 x 16 callers', { ...hot, mode: 'semaphore', body: 'get' }, onePeer),
  row('extra', '2 free keys: 64 callers', { ...distinct, keys: 'two', mode: 'multi' }, multiKeyPeer),
  row('extra', '8 callers, distinct keys', { ...distinct, callers: 8 }),
  row('extra', '1,024 callers, distinct keys', { ...distinct, callers: 1024 }),
  row('extra', '2 x 16 callers, one key', { ...hot, processes: 2 }),
  row('extra', '8 x 16 callers, one key', { ...hot, processes: 8 }),
  row('extra', '3 x 16 callers, one key, 5 ms body', { ...hot, body: 'slow' }),
  row('extra', '3 x 16 callers, Zipf over 1,000 keys', { ...hot, keys: 'zipf', body: 'get' }),
];

export const isOurs = (name: string) => [OURS, RELEASED, PLAIN, ...INTERFACES].includes(name);

/**
 * The settings that could be a contender's best in a loop. Auto-pipelining is set on the app's clients: the
 * one that bodies use, and the one that a peer is given. Retry delays go up to redis-semaphore's default.
 */
export function candidateSettings(name: string, { settings }: Workload) {
  const polls = !isOurs(name) && name !== 'node-redisson' && name !== REDISSON;
  const retries = polls && ['one', 'zipf', 'accounts'].includes(settings.keys) ? [1, 5, 10] : [1];
  const ownClient = isOurs(name) || name === 'murlock';
  const pipelinings = name === REDISSON || (ownClient && settings.body === 'none') ? ['off'] : ['on', 'off'];
  return retries.flatMap((retry) => pipelinings.map((pipelining) => ({ retry, pipelining })));
}
