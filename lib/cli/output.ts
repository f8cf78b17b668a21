import ms from 'ms';
import { visible, visibleJson } from '../visible-text.js';

/** Rows are printed as they come, so each table is laid out from this many. */
const TABLE_ROWS = 200;

export type Row = readonly (string | number)[];

/** How things of one kind are shown to people. */
export interface View<T> {
  readonly head: readonly string[];
  rows(item: T): Row[];
}

/** Padded here, since cli-table3 takes half a minute for 100,000 rows. */
export function tableOf<T>(view: View<T>, items: readonly T[]): string {
  const rows = [view.head, ...items.flatMap((item) => view.rows(item))].map((row) =>
    row.map((cell) => visible(String(cell))),
  );
  const widths = view.head.map((_, column) =>
    rows.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0),
  );
  return rows
    .map(
      (row) =>
        `${row
          .map((cell, column) => cell.padEnd(widths[column] ?? 0))
          .join('  ')
          .trimEnd()}\n`,
    )
    .join('');
}

/** Waits for the reader, so that a slow one does not fill memory. Rejects with EPIPE once it has left. */
export function print(text: string): Promise<void> {
  return new Promise((resolve, reject) =>
    process.stdout.write(text, (error) => (error ? reject(error) : resolve())),
  );
}

export function printJson(value: unknown): Promise<void> {
  return print(`${visibleJson(value)}\n`);
}

/** Prints items as they come, in tables or as one JSON array, and gives their number. */
export async function printAll<T>(
  view: View<T>,
  items: Iterable<T> | AsyncIterable<T>,
  json: boolean,
): Promise<number> {
  const page: T[] = [];
  let count = 0;
  const flush = async (): Promise<void> => {
    if (page.length === 0) return;
    const first = count === 0;
    count += page.length;
    const shown = page.splice(0);
    await print(
      json
        ? (first ? '[\n' : ',\n') + shown.map(visibleJson).join(',\n')
        : (first ? '' : '\n') + tableOf(view, shown),
    );
  };
  try {
    for await (const item of items) if (page.push(item) === TABLE_ROWS) await flush();
  } finally {
    // After a failure too. The array then stays open, so that no program takes it for the whole.
    await flush();
  }
  if (json) await print(count === 0 ? '[]\n' : '\n]\n');
  return count;
}

/** A line for the person at the terminal, kept out of what is piped on. */
export function note(text: string): void {
  process.stderr.write(`${visible(text)}\n`);
}

export function showDuration(milliseconds: number): string {
  return ms(Math.round(milliseconds));
}

export function showTime(epochMilliseconds: number): string {
  return new Date(epochMilliseconds).toISOString().replace(/\.\d+/, '');
}
