import { randomUUID } from 'node:crypto';
import { now } from '../../support/clock.js';
import { parseDocument } from '../document/document.js';
import type { Backend, Entry, Snapshot } from './backend.js';
import { METADATA } from './names.js';

/** What is known about a prefix as a whole. */
export interface Metadata {
  format: 1;
  /** Changes when the server has lost its data. */
  id: string;
  /** The largest token of any lock that was deleted. A new lock starts above it, whatever the clock says. */
  top: number;
  /** On the wall clock. It only decides which client sweeps. */
  sweptAt: number;
  /** The last name that the sweep has looked at, for each kind of name that it takes a few pages at a time. */
  sweptTo?: Record<string, string>;
}

/** Some entries, and the metadata as it was when they were read. */
export interface Reading {
  readonly snapshot: Snapshot;
  /** When the read was sent, on the clock of `now()`. */
  readonly sentAt: number;
  readonly metadata: Metadata;
  readonly metadataEntry: Entry;
}

/** Reads entries together with the metadata, which it creates if need be. */
export class Reader {
  private id: string | undefined;

  constructor(
    private readonly backend: Backend,
    private readonly onDataLoss: () => void,
  ) {}

  async read(names: readonly string[]): Promise<Reading> {
    for (;;) {
      const sentAt = now();
      const snapshot = await this.backend.read([...names, METADATA]);
      const metadataEntry = snapshot.entries.at(-1);
      if (metadataEntry) {
        const metadata = parseDocument<Metadata>(metadataEntry.text);
        const known = this.id ?? metadata.id;
        this.id = metadata.id;
        if (known !== metadata.id) this.onDataLoss();
        return { snapshot, sentAt, metadata, metadataEntry };
      }
      const fresh: Metadata = { format: 1, id: randomUUID(), top: 0, sweptAt: 0 };
      await this.backend.write([{ name: METADATA, over: undefined, text: JSON.stringify(fresh) }]);
    }
  }
}
