import { clearTimeout, setTimeout } from 'node:timers';

/** How long repeats are counted before they are summed up, in milliseconds. */
const WINDOW = 10_000;
/** Lines of one kind about one subject that are written at once in a window. */
const BURST = 3;
/** Subjects of one kind past this many count as one. */
const MAX_SUBJECTS = 20;

/** Writes a line. `repeats` is how many like it were held back, this one included, or 0. */
export type Write = (repeats: number) => void;

/** Lets the first few lines about each subject through, and sums up the rest. Nothing goes uncounted. */
export class LogThrottle {
  private readonly kinds = new Map<string, Map<string, { count: number; last: Write }>>();
  private timer: NodeJS.Timeout | undefined;

  offer(kind: string, subject: string, write: Write): void {
    const subjects = this.kinds.get(kind) ?? new Map<string, { count: number; last: Write }>();
    const slot = subjects.has(subject) || subjects.size < MAX_SUBJECTS ? subject : '';
    const count = (subjects.get(slot)?.count ?? 0) + 1;
    this.kinds.set(kind, subjects.set(slot, { count, last: write }));
    this.timer ??= setTimeout(() => this.flush(), WINDOW).unref();
    if (count <= BURST) write(0);
  }

  /** Ends the window, with the last of each subject's held-back lines. */
  flush(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    const entries = [...this.kinds.values()].flatMap((subjects) => [...subjects.values()]);
    this.kinds.clear();
    for (const { count, last } of entries) if (count > BURST) last(count - BURST);
  }
}
