import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { StoreConnection } from '../stores/store.js';
import { visibleJson, visibleKey } from '../visible-text.js';
import { note } from './output.js';
import type { Session } from './session.js';

/** The store may have millions of other keys, and someone is waiting. */
const SEARCH_TIME = 2000;
const MOST_PREFIXES = 10;

/** Says where a command looked in vain, and where there are locks instead. `what` starts the sentence. */
export async function noteNothing(session: Session, what: string, hint = ''): Promise<void> {
  const { prefix, redisson, target } = session;
  if (redisson) return note(`${what} in this RedissonLockStore${hint}`);
  note(`${what} under the prefix ${visibleJson(prefix)}${hint}`);
  // A RedissonLockStore keeps its own state under such a prefix, which --prefix would misread.
  const others = (await otherPrefixes(session)).filter((each) => !each.endsWith('redisson:state:'));
  if (others.length > 0) {
    note(
      `There are locks under other prefixes. Try ${others.map((each) => `--prefix ${visibleKey(each)}`).join(' or ')}`,
    );
  } else if (target.sources.length === 1) {
    note('For a RedissonLockStore, add --redisson');
  }
}

async function otherPrefixes({ target, prefix }: Session): Promise<string[]> {
  const ignore = (): void => undefined;
  const listener = { wake: ignore, revoked: ignore, resumed: ignore, reset: ignore };
  const connection = target.store.connect({ prefix, client: randomUUID(), listener });
  const found = new Set<string>();
  // The command has its answer already, so a search that fails only has less to add.
  await Promise.race([
    collect(connection, prefix, found).catch(ignore),
    sleep(SEARCH_TIME, 0, { ref: false }),
  ]);
  await connection.close();
  return [...found].sort().slice(0, MOST_PREFIXES);
}

async function collect(connection: StoreConnection, own: string, found: Set<string>): Promise<void> {
  for await (const page of connection.scanPrefixes?.() ?? []) {
    for (const prefix of page) if (prefix !== own) found.add(prefix);
    if (found.size >= MOST_PREFIXES) return;
  }
}
