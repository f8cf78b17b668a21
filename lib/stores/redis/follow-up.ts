import type { Redis } from 'ioredis';

/** What a script could not do itself. It comes as JSON, after the replies to the operations. */
interface Leftovers {
  /** Channels and messages that the server did not let the script publish. */
  hints?: [channel: string, message: string][];
  /** Inspections of locks that are too large to read in one script, by the position of their reply from 1. */
  inspections?: [position: number, name: string][];
}

const PAGE = 500;

/**
 * Finishes the work of a script whose replies end with its leftovers, and gives the replies without them. One that is
 * not complete yet is a promise: the other operations have been applied, and must neither wait nor fail with it.
 */
export function followUp(client: Redis, repliesAndLeftovers: unknown[]): unknown[] {
  const replies = repliesAndLeftovers.slice(0, -1);
  const { hints = [], inspections = [] } = JSON.parse(repliesAndLeftovers.at(-1) as string) as Leftovers;
  // If an ACL denies the channel, the waiters find out by asking again.
  for (const [channel, message] of hints) client.publish(channel, message).catch(() => undefined);
  for (const [position, name] of inspections) {
    const reply = replies[position - 1] as unknown[];
    replies[position - 1] = readHolders(client, name).then((holders) => reply.concat([...holders].flat()));
  }
  return replies;
}

/** A holder that comes or goes meanwhile may or may not be among them. */
async function readHolders(client: Redis, name: string): Promise<Map<string, string>> {
  const holders = new Map<string, string>();
  let cursor = '0';
  do {
    const [next, page] = await client.hscan(name, cursor, 'MATCH', 'h:*', 'COUNT', PAGE);
    for (let index = 0; index < page.length; index += 2)
      holders.set(page[index] as string, page[index + 1] as string);
    cursor = next;
  } while (cursor !== '0');
  return holders;
}
