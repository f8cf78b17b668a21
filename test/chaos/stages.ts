import { cluster, evicting, redlock, rolling, sentinel, single } from './redis-stages.js';
import type { Stage } from './stage.js';

/** Loading these installs their servers, which a run on Redis alone must not need. */
const other = () => import('./other-stages.js');

export const STAGES = {
  single,
  evicting,
  rolling,
  sentinel,
  cluster,
  redlock,
  postgres: async () => (await other()).postgres(),
  etcd: async () => (await other()).etcd(),
} satisfies Record<string, () => Promise<Stage>>;
