import { randomUUID } from 'node:crypto';
import { now } from '../../support/clock.js';
import { parseDocument } from '../document/document.js';
import type { Backend, Entry, Snapshot } from './backend.js';
import { LEDGER } from './names.js';

export interface Ledger {
  format: 1;
  /** Changes when the server has lost its data. */
  id: string;
  /** The largest token of any lock that was deleted. A new lock starts above it, whatever the clock says. */
  top: number;
  /** On the wall clock. It only spreads the sweeping among the clients. */
  sweptAt: number;
}

/** Some entries, and the ledger as it was when they were read. */
export interface Reading {
  readonly snapshot: Snapshot;
  /** When the read was sent, on the clock of `now()`. */
  readonly sentAt: number;
  readonly ledger: Ledger;
  readonly ledgerEntry: Entry;
}

/** Reads entries together with the ledger, which it creates if need be. */
export class LedgerReader {
  private id: string | undefined;

  constructor(
    private readonly backend: Backend,
    private readonly onDataLoss: () => void,
  ) {}

  async read(names: readonly string[]): Promise<Reading> {
    for (;;) {
      const sentAt = now();
      const snapshot = await this.backend.read([...names, LEDGER]);
      const ledgerEntry = snapshot.entries.at(-1);
      if (ledgerEntry) {
        const ledger = parseDocument<Ledger>(ledgerEntry.text);
        const known = this.id ?? ledger.id;
        this.id = ledger.id;
        if (known !== ledger.id) this.onDataLoss();
        return { snapshot, sentAt, ledger, ledgerEntry };
      }
      const fresh: Ledger = { format: 1, id: randomUUID(), top: 0, sweptAt: 0 };
      await this.backend.write([{ name: LEDGER, over: undefined, text: JSON.stringify(fresh) }]);
    }
  }
}
