import type { Advance, Replies, Revoke, StoredHolder } from '../operations.js';
import { EXCLUSIVE } from '../protocol.js';
import type { StoreFailure } from '../store.js';
import type { Member } from './member.js';
import type { Quorum } from './quorum.js';
import { requestIdOf } from './seat.js';

type Kind = 'lock' | 'record';

/** Shows the holders that a majority has. Unless `proven`, also those that it may have with the absent servers. */
export async function inspect(quorum: Quorum, key: string, proven = false): Promise<Replies['inspect']> {
  const replies = await quorum.poll((member) => member.ask({ type: 'inspect', key }));
  const sightings = new Map<string, StoredHolder[]>();
  for (const holder of replies.flatMap(({ holders }) => holders)) {
    const id = requestIdOf(holder.id);
    sightings.set(id, [...(sightings.get(id) ?? []), { ...holder, id }]);
  }
  const absent = quorum.members.length - replies.length;
  const hasWriter = [...sightings.values()].some(
    (seen) => seen.length >= quorum.size && seen[0]?.permits === EXCLUSIVE,
  );
  const needed = proven || hasWriter ? quorum.size : quorum.size - absent;
  // A server that joined late has a larger token than the one in use, which is the one that a majority agreed on.
  const holders = [...sightings.values()]
    .filter(({ length }) => length >= needed)
    .map((seen) => ({
      ...seen.reduce((first, each) => (each.token < first.token ? each : first)),
      remaining: quorum.agreed(seen.map(({ remaining }) => remaining)),
    }));
  return { holders, waiting: quorum.agreed(replies.map(({ waiting }) => waiting)) };
}

export async function revoke(quorum: Quorum, { key, id }: Revoke): Promise<boolean> {
  const replies = await quorum.poll(async (member) => {
    const { holders } = await member.ask({ type: 'inspect', key });
    const seats = holders.filter((holder) => requestIdOf(holder.id) === id);
    const revoked = await Promise.all(seats.map((seat) => member.ask({ type: 'revoke', key, id: seat.id })));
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
  const scanned: Member[] = [];
  const failures: StoreFailure[] = [];
  for (const member of new Set([...responsive, ...quorum.members])) {
    try {
      for await (const page of member.connection.scan(kind, keyPrefix)) {
        const first = await Promise.all(
          page.map(async (key) => {
            const earlier = scanned.map((each) => has(each, kind, key).catch(() => false));
            const [here, ...elsewhere] = await Promise.all([has(member, kind, key), ...earlier]);
            return here && !elsewhere.includes(true);
          }),
        );
        yield page.filter((_, index) => first[index]);
      }
      if (scanned.push(member) === quorum.veto) return;
    } catch (error) {
      if (failures.push(error as StoreFailure) === quorum.veto) break;
    }
  }
  throw quorum.noMajority(failures);
}

/** Gives the first majority to answer. */
export function ping(quorum: Quorum): Promise<Member[]> {
  return quorum.poll((member) => member.connection.ping().then(() => member), {
    decided: ({ length }) => length >= quorum.size,
  });
}

export function readOf(key: string): Advance {
  return { type: 'advance', key, version: 0, value: '', ttl: 0 };
}

async function has(member: Member, kind: Kind, key: string): Promise<boolean> {
  return kind === 'lock'
    ? (await member.ask({ type: 'inspect', key })).holders.length > 0
    : (await member.ask(readOf(key))).version > 0;
}
