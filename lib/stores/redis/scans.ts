import type { Redis } from 'ioredis';
import { OWN_DIALECT } from './dialect.js';
import { explain } from './failures.js';
import { KeyNames } from './key-names.js';
import type { Primary } from './primary.js';
import { Script } from './script.js';

/** How many keys of one page are looked at to find out whether a prefix is one of ours. */
const SAMPLES = 5;

/** The keys of the locks or records on one primary that start with `keyPrefix`, in pages. */
export function scanKeys(
  primary: Primary,
  names: KeyNames,
  kind: 'lock' | 'record',
  keyPrefix: string,
): AsyncIterable<string[]> {
  return scan(primary, names.pattern(kind, keyPrefix), (page) =>
    page.flatMap((name) => names.key(kind, name) ?? []),
  );
}

/** The prefixes under which one primary holds locks, in pages. */
export function scanPrefixes(primary: Primary): AsyncIterable<string[]> {
  return scan(primary, '*{*}', async (page, client) => {
    const samples = new Map<string, string[]>();
    for (const name of page) {
      const prefix = name.slice(0, name.lastIndexOf('{'));
      const key = new KeyNames(prefix).key('lock', name);
      if (key !== undefined) samples.set(prefix, [...(samples.get(prefix) ?? []), key].slice(0, SAMPLES));
    }
    // The app's own keys may have such names too. The script tells them apart.
    const found = [...samples].map(async ([prefix, keys]) => {
      const script = new Script(OWN_DIALECT, new KeyNames(prefix), () => primary.mode());
      const replies = keys.map((key) => script.run(client, [{ type: 'inspect', key }]).catch(() => []));
      return (await Promise.all(replies)).some(([reply]) => Array.isArray(reply)) ? [prefix] : [];
    });
    return (await Promise.all(found)).flat();
  });
}

async function* scan(
  primary: Primary,
  match: string,
  read: (page: string[], client: Redis) => string[] | Promise<string[]>,
): AsyncIterable<string[]> {
  const client = await primary.link.open();
  try {
    for await (const page of client.scanStream({ match, count: 500 }))
      yield await read(page as string[], client);
  } catch (error) {
    throw explain(error);
  }
}
