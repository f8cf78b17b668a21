import { MAX_KEYS, tooManyKeys } from '../../lib/keys.js';
import { elementsOf, follow, rootOf, textOf } from './placeholder-values.js';
import type { Part, Placeholder } from './template-parser.js';

/** The placeholders that have gone through the same lists, and so take the same element of each. */
interface Level {
  readonly depth: number;
  /** Those that go through no further list. */
  readonly leaves: readonly Placeholder[];
  readonly lists: readonly { readonly part: Placeholder; readonly level: Level }[];
}

/** A text for each placeholder of a level, in the order of `columnsOf`. */
type Row = readonly string[];

/** Gives a function that builds a key for each element of a template's lists, and each combination of them. */
export function compileListTemplate(
  parts: readonly Part[],
  title: string,
): (instance: unknown, args: unknown[]) => string[] {
  const top = levelOf(
    parts.filter((part) => typeof part !== 'string'),
    0,
  );
  const columns = columnsOf(top);
  const pieces = parts.map((part) => (typeof part === 'string' ? part : columns.indexOf(part)));
  const render = (row: Row): string =>
    pieces.reduce<string>((key, piece) => key + (typeof piece === 'string' ? piece : row[piece]), '');
  return (instance, args) => rowsOf(top, (part) => rootOf(part, instance, args), title).map(render);
}

function levelOf(placeholders: readonly Placeholder[], depth: number): Level {
  const leaves = placeholders.filter(({ legs }) => legs.length === depth + 1);
  const byList = new Map<string, [Placeholder, ...Placeholder[]]>();
  for (const part of placeholders) {
    if (leaves.includes(part)) continue;
    const list = `${part.name}.${part.legs[depth]?.join('.')}`;
    byList.set(list, [part, ...(byList.get(list) ?? [])]);
  }
  const lists = [...byList.values()].map((group) => ({ part: group[0], level: levelOf(group, depth + 1) }));
  return { depth, leaves, lists };
}

function columnsOf({ leaves, lists }: Level): Placeholder[] {
  return [...lists.flatMap(({ level }) => columnsOf(level)), ...leaves];
}

/** Each list loses its repeats before it is crossed with the others, so that each is read only once. */
function rowsOf(
  { depth, leaves, lists }: Level,
  startOf: (part: Placeholder) => unknown,
  title: string,
): Row[] {
  let rows: Row[] | undefined;
  let count = 1;
  for (const { part, level } of lists) {
    const distinct = new Map<string | undefined, Row>();
    for (const element of elementsOf(follow(startOf(part), part.legs[depth] as string[]), part, title)) {
      for (const row of rowsOf(level, () => element, title))
        distinct.set(row.length === 1 ? row[0] : JSON.stringify(row), row);
      if (distinct.size > MAX_KEYS) break;
    }
    if (distinct.size === 0) return [];
    count *= distinct.size;
    if (count <= MAX_KEYS) rows = cross(rows, [...distinct.values()]);
  }
  // Only now, since a later list may have been empty.
  if (count > MAX_KEYS) throw tooManyKeys();
  if (rows && leaves.length === 0) return rows;
  const own = leaves.map((part) => textOf(follow(startOf(part), part.legs[depth] as string[]), part, title));
  return cross(rows, [own]);
}

function cross(left: Row[] | undefined, right: Row[]): Row[] {
  return left?.flatMap((start) => right.map((end) => start.concat(end))) ?? right;
}
