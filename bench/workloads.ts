export interface Workload {
  group: 'headline' | 'interfaces' | 'modes' | 'scale' | 'topologies' | 'stores';
  title: string;
  target: string;
  processes: number;
  settings: { callers: number; keys: string; body: string; reads: number; mode: string };
  /** Other ways to call ours, beside the decorator. */
  variants?: string[];
  peers: string[];
}

export const REDISSON = 'Redisson (Java)';
export const FLOOR = 'SET NX (floor)';
const ALL_PEERS = [
  'redis-semaphore',
  '@sesamecare-oss/redlock',
  'redlock-universal',
  'node-redisson',
  'murlock',
  FLOOR,
  REDISSON,
];
/** The two that lead the headline workloads. */
const LEADERS = ['redis-semaphore', 'redlock-universal'];

const distinct = { processes: 1, callers: 64, keys: 'distinct', body: 'none' };
const lone = { ...distinct, callers: 1 };
const hot = { processes: 3, callers: 16, keys: 'one', body: 'counter' };

const workload = (group, title, { processes, ...settings }, rest: Partial<Workload> = {}): Workload => ({
  group,
  title,
  processes,
  settings: { reads: 0, mode: 'exclusive', ...settings },
  target: 'Redis',
  peers: LEADERS,
  ...rest,
});

const shapes = (group, prefix: string, rest: Partial<Workload>) => [
  workload(group, `${prefix}64 callers, distinct keys`, distinct, rest),
  workload(group, `${prefix}3 x 16 callers, one key`, hot, rest),
  workload(group, `${prefix}one caller`, lone, rest),
];

export const workloads: Workload[] = [
  ...shapes('headline', '', { peers: ALL_PEERS }),
  workload('headline', '3 x 16 callers, one key, 95% reads', { ...hot, reads: 0.95 }, { peers: ALL_PEERS }),

  ...shapes('interfaces', '', { peers: [], variants: ['withLock', 'handle', 'metrics'] }),

  workload(
    'modes',
    '95% reads, 3 x 16 callers, body is a GET',
    { ...hot, body: 'get', reads: 0.95 },
    { peers: ['redis-semaphore'] },
  ),
  workload('modes', 'fair, 3 x 16 callers, one key', { ...hot, mode: 'fair' }),
  workload('modes', 'fair, 64 callers, distinct keys', { ...distinct, mode: 'fair' }),
  workload(
    'modes',
    '8 permits, 3 x 16 callers, body is a GET',
    { ...hot, mode: 'semaphore', body: 'get' },
    { peers: ['redis-semaphore'] },
  ),
  ...Object.entries({
    '2 free keys, 64 callers': { ...distinct, keys: 'two' },
    '100 free keys, one caller': { ...lone, keys: 'hundred' },
    '2 of 10 keys, 3 x 16 callers, body is a GET': { ...hot, keys: 'accounts', body: 'get' },
  }).map(([title, shape]) =>
    workload('modes', title, { ...shape, mode: 'multi' }, { peers: ['@sesamecare-oss/redlock'] }),
  ),

  workload('scale', '8 callers, distinct keys', { ...distinct, callers: 8 }),
  workload('scale', '1,024 callers, distinct keys', { ...distinct, callers: 1024 }),
  workload('scale', '2 x 16 callers, one key', { ...hot, processes: 2 }),
  workload('scale', '8 x 16 callers, one key', { ...hot, processes: 8 }),
  workload('scale', '3 x 16 callers, one key, 5 ms body', { ...hot, body: 'slow' }),
  workload('scale', '3 x 16 callers, Zipf over 10,000 keys, body is a GET', {
    ...hot,
    keys: 'zipf',
    body: 'get',
  }),

  ...shapes('topologies', '1 ms round trip: ', { target: 'delayed' }),
  ...shapes('topologies', 'Cluster: ', { target: 'cluster' }),
  ...shapes('topologies', 'with a replica: ', { target: 'replicated' }),
  ...shapes('topologies', 'RedLock: ', { target: 'RedLock' }),

  ...['Redis', 'RedLock', 'Redisson', 'PostgreSQL', 'MariaDB', 'etcd', 'ZooKeeper'].flatMap((target) =>
    shapes('stores', '', { target, peers: [] }),
  ),
];

/**
 * The settings that could be a contender's best on a workload. Auto-pipelining is set on the app's clients: the
 * one that bodies use, and the one that a peer is given. Retry delays go up to redis-semaphore's default.
 */
export function candidateSettings(name: string, { settings }: Workload) {
  const ours = name.startsWith('ours');
  const polls = !ours && name !== 'node-redisson' && name !== REDISSON;
  const retries = polls && ['one', 'zipf', 'accounts'].includes(settings.keys) ? [1, 5, 10] : [1];
  const ownClient = ours || name === 'murlock';
  const pipelinings = name === REDISSON || (ownClient && settings.body === 'none') ? ['off'] : ['on', 'off'];
  return retries.flatMap((retry) => pipelinings.map((pipelining) => ({ retry, pipelining })));
}
