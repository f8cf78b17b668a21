import { applyToDocument } from '../document/document.js';
import { Repeater } from '../document/repeater.js';
import type { Backend, Change, Entry } from './backend.js';
import type { Metadata, Reader, Reading } from './metadata.js';
import { LOCKS, MARKS, METADATA, PRIORITIES, RECORDS } from './names.js';
import { OpenLock } from './open-lock.js';
import type { StampAges } from './stamp-ages.js';

const SOON = 1000;
const INTERVAL = 6000;
/** How often the other clients look whether the one that sweeps is still there. */
const STANDBY_INTERVAL = 15_000;
/** A sweep looks at this many records, and at some more for each that it finds expired. */
const RECORD_BUDGET = 300;
const BUDGET_PER_EXPIRED = 10;
/** A short page still takes its requests. */
const LEAST_PAGE_COST = 10;

/**
 * Deletes locks that nobody uses, and records that have expired. One client of a prefix does it. A lock's last
 * token goes into the metadata first, and no lock is created over metadata that has changed meanwhile.
 */
export class Sweeper {
  private readonly repeater = new Repeater(() => this.run());
  /** What the metadata says for as long as this client was the last to sweep. */
  private sweptAt: number | undefined;
  private sweptTo: Record<string, string> = {};

  constructor(
    private readonly backend: Backend,
    private readonly reader: Reader,
    private readonly ages: StampAges,
  ) {
    this.runSoon();
  }

  runSoon(): void {
    this.repeater.within(SOON);
  }

  stop(): void {
    this.repeater.stop();
  }

  private async run(): Promise<void> {
    const delay = await this.sweepIfDue().then(
      (swept) => (swept ? INTERVAL : STANDBY_INTERVAL),
      () => INTERVAL / 2,
    );
    this.repeater.within(delay);
  }

  private async sweepIfDue(): Promise<boolean> {
    const reading = await this.reader.read([]);
    const { sweptAt, sweptTo } = reading.metadata;
    if (sweptAt !== this.sweptAt) {
      if (Math.abs(reading.snapshot.wall - sweptAt) < INTERVAL) return false;
      this.sweptTo = { ...sweptTo };
    }
    if (!(await this.record(reading, 0))) return false;
    for await (const names of this.backend.list(LOCKS)) await this.sweepLocks(names);
    for (const start of [RECORDS, MARKS]) await this.sweepRecords(start);
    for await (const names of this.backend.list(PRIORITIES)) await this.removeNotes(names);
    return true;
  }

  private async sweepLocks(names: string[]): Promise<void> {
    const reading = await this.reader.read(names);
    const changes: Change[] = [];
    let top = 0;
    const visit = async (name: string, index: number): Promise<void> => {
      const over = reading.snapshot.entries[index];
      if (!over) return;
      const lock = await OpenLock.load(over.text, reading, this.ages, 'overdue');
      if (lock.isUnused) top = Math.max(top, lock.state.top);
      const text = lock.isUnused ? undefined : await lock.save();
      if (lock.isUnused || text !== undefined) changes.push({ name, over, text });
    };
    // An entry in another version's format is left to that version.
    await Promise.allSettled(names.map(visit));
    if (top === 0 || (await this.record(reading, top))) await this.backend.write(changes);
  }

  /** Goes on where the last sweep stopped. So the cost follows how many records expire, not how many there are. */
  private async sweepRecords(start: string): Promise<void> {
    let budget = RECORD_BUDGET;
    for await (const names of this.backend.list(start, this.sweptTo[start])) {
      const deleted = await this.deleteExpired(names);
      this.sweptTo[start] = names.at(-1) as string;
      budget += deleted * BUDGET_PER_EXPIRED - Math.max(names.length, LEAST_PAGE_COST);
      if (budget <= 0) return;
    }
    this.sweptTo[start] = '';
  }

  /** These are left by clients that died. One that is still wanted is simply made again. */
  private async removeNotes(names: string[]): Promise<void> {
    const { entries } = await this.backend.read(names);
    await Promise.all(
      entries.flatMap((note, index) => (note ? this.backend.removeNote(names[index] as string, note) : [])),
    );
  }

  private async deleteExpired(names: string[]): Promise<number> {
    const { entries, wall } = await this.backend.read(names);
    const changes = names.flatMap((name, index) => {
      const over = entries[index];
      return over && hasExpired(over, wall) ? { name, over, text: undefined } : [];
    });
    await this.backend.write(changes);
    return changes.length;
  }

  private async record({ metadata, metadataEntry, snapshot }: Reading, top: number): Promise<boolean> {
    const { sweptTo } = this;
    const next: Metadata = { ...metadata, top: Math.max(metadata.top, top), sweptAt: snapshot.wall, sweptTo };
    const [done] = await this.backend.write([
      { name: METADATA, over: metadataEntry, text: JSON.stringify(next) },
    ]);
    if (done) this.sweptAt = next.sweptAt;
    return done === true;
  }
}

function hasExpired({ text }: Entry, wall: number): boolean {
  try {
    return applyToDocument('record', text, [], wall * 1000).document === undefined;
  } catch {
    // It is in another version's format, and left to that version.
    return false;
  }
}
