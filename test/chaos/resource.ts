import { COUNTED_KEYS, type Counter } from './history.js';

/** What the locks protect. With fencing, it refuses a token below the largest that it has seen for the key. */
export class Resource {
  readonly counters: Record<string, Counter> = Object.fromEntries(
    COUNTED_KEYS.map((key) => [key, { value: 0, acknowledged: 0 }]),
  );
  fencedOff = 0;
  private readonly fences = new Map<string, number>();

  constructor(private readonly fenced: boolean) {}

  /** A read raises the fence too, or a stale write could land between its successor's read and write. */
  read(keys: string[], token: number) {
    return this.admits(keys, token) && keys.map((key) => this.counters[key].value);
  }

  write(keys: string[], token: number, values: number[]) {
    if (!this.admits(keys, token)) return false;
    keys.forEach((key, index) => {
      this.counters[key].value = values[index];
      this.counters[key].acknowledged++;
    });
    return true;
  }

  private admits(keys: string[], token: number) {
    if (this.fenced && keys.some((key) => token < this.fences.get(key))) {
      this.fencedOff++;
      return false;
    }
    for (const key of keys) this.fences.set(key, token);
    return true;
  }
}
