import { setTimeout } from 'node:timers/promises';
import { Database } from './database.js';

/** Each answer takes a millisecond, as one from a server would, so that other requests run in between. */
export class MemoryDatabase extends Database {
  private readonly values = new Map<string, unknown>();
  private readonly lists = new Map<string, unknown[]>();

  get<T>(key: string): Promise<T | undefined> {
    return setTimeout(1, structuredClone(this.values.get(key)) as T | undefined);
  }

  set(key: string, value: unknown): Promise<void> {
    this.values.set(key, structuredClone(value));
    return setTimeout(1);
  }

  append(list: string, value: unknown, keep = Infinity): Promise<void> {
    const entries = this.lists.get(list) ?? [];
    if (entries.push(structuredClone(value)) > keep) entries.shift();
    this.lists.set(list, entries);
    return setTimeout(1);
  }

  count(list: string): Promise<number> {
    return setTimeout(1, this.lists.get(list)?.length ?? 0);
  }

  list<T>(list: string): Promise<T[]> {
    return setTimeout(1, structuredClone(this.lists.get(list) ?? []) as T[]);
  }

  clear(list: string): Promise<void> {
    this.lists.delete(list);
    return setTimeout(1);
  }
}
