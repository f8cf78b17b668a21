import { cluster, evicting, redlock, rolling, sentinel, single } from './redis-stages.js';
import type { Stage } from './stage.js';

/** Loading these installs their servers, which a run on Redis alone must not need. */
const other = () => import('./other-stages.js');

/** The longest first, and the two that need the most processor time, RedLock and etcd, apart. */
export const STAGES = {
  sentinel,
  cluster,
  redlock,
  single,
  etcd: async () => (await other()).etcd(),
  postgres: async () => (await other()).postgres(),
  evicting,
  rolling,
} satisfies Record<string, () => Promise<Stage>>;
