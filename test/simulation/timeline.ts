/** Something that is due at a virtual time. Without `run` it is cancelled. */
export interface Entry {
  readonly at: number;
  readonly order: number;
  run: (() => void) | undefined;
}

/** Each step takes a microsecond, so that no two happen at once. */
const STEP = 0.001;
const MOST_STEPS = 200_000;
/** Node runs all promises that are ready between two immediates, and a batch of them costs only one system call. */
const BATCH = 32;

const precedes = (one: Entry, other: Entry) =>
  one.at < other.at || (one.at === other.at && one.order < other.order);

/** The true time of a simulation, in milliseconds. It jumps from each entry to the next. */
export class Timeline {
  now = 0;
  private order = 0;
  private readonly heap: Entry[] = [];

  after(delay: number, run: () => void): Entry {
    const { heap } = this;
    const entry = { at: this.now + delay, order: this.order++, run };
    let slot = heap.length;
    for (; slot > 0 && precedes(entry, heap[(slot - 1) >> 1]); slot = (slot - 1) >> 1)
      heap[slot] = heap[(slot - 1) >> 1];
    heap[slot] = entry;
    return entry;
  }

  sleep(delay: number) {
    return new Promise<void>((resolve) => this.after(delay, resolve));
  }

  /** Runs the entries in order, each with all the promises that it settles, until none is left. */
  run() {
    return new Promise<void>((resolve, reject) => {
      let steps = 0;
      let stopped = false;
      const queueBatch = () => {
        for (let count = 0; count < BATCH; count++) setImmediate(step);
      };
      const step = () => {
        if (stopped) return;
        try {
          if (++steps > MOST_STEPS) throw new Error('the processes never come to rest');
          if (steps % BATCH === 0) queueBatch();
          stopped = !this.runNext();
          if (stopped) resolve();
        } catch (error) {
          stopped = true;
          reject(error);
        }
      };
      queueBatch();
    });
  }

  private runNext() {
    while (this.heap.length > 0) {
      const { at, run } = this.takeFirst();
      if (!run) continue;
      this.now = Math.max(at, this.now + STEP);
      run();
      return true;
    }
    return false;
  }

  private takeFirst() {
    const { heap } = this;
    const first = heap[0];
    const last = heap.pop();
    if (last === first) return first;
    let slot = 0;
    for (let child = 1; child < heap.length; child = 2 * slot + 1) {
      if (child + 1 < heap.length && precedes(heap[child + 1], heap[child])) child++;
      if (!precedes(heap[child], last)) break;
      heap[slot] = heap[child];
      slot = child;
    }
    heap[slot] = last;
    return first;
  }
}
