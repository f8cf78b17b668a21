/** What is stored under one name. */
export interface Entry {
  readonly text: string;
  /** Never the same for two writes of one name, even with a deletion in between. */
  readonly version: string;
}

/** A write that applies only if the name still holds `over`. */
export interface Change {
  readonly name: string;
  readonly over: Entry | undefined;
  /** `undefined` deletes. */
  readonly text: string | undefined;
  /** If given, the metadata must not have changed either. */
  readonly metadata?: Entry | undefined;
}

/** A moment, in terms by which another process can later ask the server how long ago it was. */
export interface Moment {
  readonly wall: number;
  readonly witness: string;
}

/** The result of a linearizable read, and the server's sense of time during it. */
export interface Snapshot {
  readonly entries: readonly (Entry | undefined)[];
  /** Milliseconds since the epoch, as well as the server can tell. It may jump. */
  readonly wall: number;
  /** Marks this read, so that `ageOf` can vouch for at least `span` milliseconds after it. */
  moment(span: number): Promise<Moment>;
  /** Time that has surely passed since `moment`, or `undefined` if the server will never be able to tell. */
  ageOf(moment: Moment): Promise<number | undefined>;
}

/** All that the shared code needs of etcd or ZooKeeper, under one prefix. */
export interface Backend {
  read(names: readonly string[]): Promise<Snapshot>;
  /** Gives for each change whether it applied. They are independent of each other. */
  write(changes: readonly Change[]): Promise<boolean[]>;
  /** A note is an entry on which no lock depends. Gives false if there is one already, unless `replace`. */
  putNote(name: string, text: string, replace: boolean): Promise<boolean>;
  /** Removes a note unless it has been replaced. */
  removeNote(name: string, note: Entry): Promise<unknown>;
  /** The names that start with `start` and sort after `after`, in order, in pages. */
  list(start: string, after?: string): AsyncIterable<string[]>;
  /** All prefixes under which the server has locks, not only this one, in pages. */
  prefixesWithLocks(): AsyncIterable<string[]>;
  /** Leaves a text in the inbox of each of some other clients. */
  tell(textsByClient: ReadonlyMap<string, string>): Promise<void>;
  close(): Promise<void>;
}

/** Hears what a backend's watch finds. */
export interface Inbox {
  received(text: string): void;
  /** Messages may have been missed. */
  missed(): void;
  /** The watch has begun, or ended. */
  watched(isWatched: boolean): void;
}

export function inPages<T>(items: readonly T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, page) =>
    items.slice(page * size, (page + 1) * size),
  );
}
