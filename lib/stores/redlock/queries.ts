import type { Advance, Replies, Revoke, StoredHolder } from '../operations.js';
import { EXCLUSIVE } from '../protocol.js';
import type { StoreFailure } from '../store.js';
import type { Server } from './server.js';
import { count, type Quorum } from './quorum.js';
import { requestIdOf } from './copy.js';

type Kind = 'lock' | 'record';

/** Shows the holders that a majority has. Unless `proven`, also those that it may have with the absent servers. */
export async function inspect(quorum: Quorum, key: string, proven = false): Promise<Replies['inspect']> {
  const replies = await quorum.ask({ type: 'inspect', key });
  const copiesById = new Map<string, StoredHolder[]>();
  for (const holder of replies.flatMap(({ holders }) => holders)) {
    const id = requestIdOf(holder.id);
    copiesById.set(id, [...(copiesById.get(id) ?? []), holder]);
  }
  const absent = quorum.servers.length - replies.length;
  const hasWriter = [...copiesById.values()].some(
    (copies) => copies.length >= quorum.size && copies[0]?.permits === EXCLUSIVE,
  );
  const needed = proven || hasWriter ? quorum.size : quorum.size - absent;
  const holders = [...copiesById]
    .filter(([, copies]) => copies.length >= needed)
    .map(([id, copies]) => combine(quorum, id, copies));
  return { holders, waiting: quorum.agreed(replies.map(({ waiting }) => waiting)) };
}

/** One holder, from what the servers have for it. */
function combine(quorum: Quorum, id: string, copies: readonly StoredHolder[]): StoredHolder {
  const tokens = copies.map(({ token }) => token);
  const unanimous = count(copies, (copy) => copy.id === id) === quorum.servers.length;
  // Otherwise a majority was told the token in use, and a server that joined later has a larger one.
  const token = unanimous ? quorum.middleToken(tokens) : Math.min(...tokens);
  const remaining = quorum.agreed(copies.map((copy) => copy.remaining));
  return { ...(copies[tokens.indexOf(token)] as StoredHolder), id, remaining };
}

export async function revoke(quorum: Quorum, { key, id }: Revoke): Promise<boolean> {
  const replies = await quorum.run(async (server) => {
    const { holders } = await server.ask({ type: 'inspect', key });
    const copies = holders.filter((holder) => requestIdOf(holder.id) === id);
    const revoked = await Promise.all(copies.map((copy) => server.ask({ type: 'revoke', key, id: copy.id })));
    return revoked.includes(true);
  });
  return replies.includes(true);
}

/**
 * Scans just enough servers to meet every majority. A key is given by the first of them that has it, which each
 * page finds out by asking, so that no list of keys has to be kept.
 */
export async function* scan(quorum: Quorum, kind: Kind, keyPrefix: string): AsyncIterable<string[]> {
  const responsive = await ping(quorum);
  const scanned: Server[] = [];
  const failures: StoreFailure[] = [];
  for (const server of new Set([...responsive, ...quorum.servers])) {
    try {
      for await (const page of server.connection.scan(kind, keyPrefix)) {
        const first = await Promise.all(
          page.map(async (key) => {
            const earlier = scanned.map((each) => has(each, kind, key).catch(() => false));
            const [here, ...elsewhere] = await Promise.all([has(server, kind, key), ...earlier]);
            return here && !elsewhere.includes(true);
          }),
        );
        yield page.filter((_, index) => first[index]);
      }
      if (scanned.push(server) === quorum.veto) return;
    } catch (error) {
      if (failures.push(error as StoreFailure) === quorum.veto) break;
    }
  }
  throw quorum.noMajority(failures);
}

/** Scans the first majority to answer, which has a server in common with the majority of every lock. */
export async function* scanPrefixes(quorum: Quorum): AsyncIterable<readonly string[]> {
  for (const { connection } of await ping(quorum)) yield* connection.scanPrefixes?.() ?? [];
}

/** Gives the first majority to answer. */
export function ping(quorum: Quorum): Promise<Server[]> {
  return quorum.run((server) => server.connection.ping().then(() => server), {
    decided: ({ length }) => length >= quorum.size,
  });
}

export function readOf(key: string): Advance {
  return { type: 'advance', key, version: 0, value: '', ttl: 0 };
}

async function has(server: Server, kind: Kind, key: string): Promise<boolean> {
  return kind === 'lock'
    ? (await server.ask({ type: 'inspect', key })).holders.length > 0
    : (await server.ask(readOf(key))).version > 0;
}
