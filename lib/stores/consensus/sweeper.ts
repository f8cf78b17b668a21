import { clearTimeout, setTimeout } from 'node:timers';
import { applyToDocument, type DocumentKind } from '../document/document.js';
import type { Backend, Change } from './backend.js';
import type { Ledger, LedgerReader, Reading } from './ledger.js';
import { LEDGER } from './names.js';
import { OpenLock } from './open-lock.js';
import type { Sightings } from './sightings.js';

const FIRST_DELAY = 1000;
const INTERVAL = 5000;

/**
 * Deletes locks that nobody uses, and records that have expired. The clients of a prefix take turns. A lock's
 * last token goes into the ledger first, and no lock is created over a ledger that has changed meanwhile.
 */
export class Sweeper {
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly backend: Backend,
    private readonly reader: LedgerReader,
    private readonly sightings: Sightings,
  ) {
    this.runIn(FIRST_DELAY);
  }

  stop(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }

  private runIn(delay: number): void {
    this.timer = setTimeout(() => {
      this.sightings.forgetStale();
      // A failure only leaves the work to the next sweep.
      void this.sweep()
        .catch(() => undefined)
        .then(() => this.timer && this.runIn(INTERVAL));
    }, delay).unref();
  }

  private async sweep(): Promise<void> {
    const reading = await this.reader.read([]);
    if (Math.abs(reading.snapshot.wall - reading.ledger.sweptAt) < INTERVAL) return;
    if (!(await this.record(reading, 0))) return;
    for (const kind of ['lock', 'record'] as const) {
      for await (const names of this.backend.list(`${kind}:`)) await this.sweepPage(kind, names);
    }
  }

  private async sweepPage(kind: DocumentKind, names: string[]): Promise<void> {
    const reading = await this.reader.read(names);
    const { entries, wall } = reading.snapshot;
    const changes: Change[] = [];
    let top = 0;
    const visit = async (name: string, index: number): Promise<unknown> => {
      const over = entries[index];
      if (!over) return;
      if (kind === 'record') {
        const { document } = applyToDocument(kind, over.text, [], wall * 1000);
        return document ?? changes.push({ name, over, text: undefined });
      }
      const lock = await OpenLock.load(over.text, reading, this.sightings, false);
      if (lock.isIdle) top = Math.max(top, lock.state.top);
      const text = lock.isIdle ? undefined : await lock.save();
      if (lock.isIdle || text !== undefined) changes.push({ name, over, text });
    };
    // An entry in another version's format is left to that version.
    await Promise.allSettled(names.map(visit));
    if (top === 0 || (await this.record(reading, top))) await this.backend.write(changes);
  }

  private async record({ ledger, ledgerEntry, snapshot }: Reading, top: number): Promise<boolean> {
    const next: Ledger = { ...ledger, top: Math.max(ledger.top, top), sweptAt: snapshot.wall };
    const [done] = await this.backend.write([
      { name: LEDGER, over: ledgerEntry, text: JSON.stringify(next) },
    ]);
    return done === true;
  }
}
