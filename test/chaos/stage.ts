import type { FaultProxy, ProxiedConnection } from '../support/fault-proxy.js';
import { sleep } from '../support/wait.js';
import type { StoreSettings } from './create-store.js';
import type { Crew } from './crew.js';
import type { FaultRecord } from './history.js';

/** What a fault is given: `pick` and `duration` come from the seed. */
export interface Scene {
  stage: Stage;
  crew: Crew;
  record: FaultRecord;
  duration: number;
  pick<T>(choices: readonly T[]): T;
}

/** Each does its damage, and returns once the processes that it ended run again. Links are healed for it. */
export type Faults = Record<string, (scene: Scene) => Promise<unknown>>;

/** The connections through `proxies` that pass `filter`. */
export interface Links {
  proxies: FaultProxy[];
  filter(connection: ProxiedConnection): boolean;
}

/** Real servers behind fault proxies, and the faults that are particular to them. */
export interface Stage {
  settings(worker: number): StoreSettings;
  /** Those of one worker, or of all. */
  links(worker: number | undefined): Links;
  /** Matches a request that changes a lock. */
  write: RegExp;
  faults: Faults;
  /** Heals every link, and waits until every server is in its place. */
  mend(): Promise<unknown>;
  /** The names of what the servers have of locks and their clients. */
  leftovers(): Promise<string[]>;
  /** What has expired goes only when a running process sweeps it. */
  sweeps?: boolean;
  stop(): Promise<unknown>;
}

export async function freeze(servers: { signal(signal: NodeJS.Signals): void }[], duration: number) {
  for (const server of servers) server.signal('SIGSTOP');
  await sleep(duration);
  for (const server of servers) server.signal('SIGCONT');
}
