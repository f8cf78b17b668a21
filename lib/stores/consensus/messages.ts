import { systemClock } from '../../support/clock.js';
import { Counter } from '../../support/counter.js';
import { clientOf } from '../protocol.js';
import { deliverHint, type Hint } from '../rules/hint.js';
import type { StoreContext } from '../store.js';
import type { Backend, Inbox } from './backend.js';

/** The hints of a last release may be on their way when the app closes, and their waiters asleep. */
const CLOSE_TIMEOUT = 500;

export type KeyHint = Hint & { key: string };

/** Carries hints between clients, through their inboxes. */
export class Messages implements Inbox {
  /** Whether this client's inbox is being watched. */
  isWatched = false;
  private readonly sending = new Counter();

  constructor(
    private readonly context: StoreContext,
    private readonly onInterruption: () => void,
  ) {}

  send(hints: readonly KeyHint[], backend: Backend): void {
    const texts = new Map<string, string>();
    for (const client of new Set(hints.map(({ id }) => clientOf(id)))) {
      const news = hints.filter(({ id }) => clientOf(id) === client);
      if (client === this.context.client) this.deliver(news);
      else texts.set(client, JSON.stringify({ format: 1, news }));
    }
    if (texts.size === 0) return;
    this.sending.add();
    const done = (): void => this.sending.done();
    backend.tell(texts).then(done, done);
  }

  allSent(): Promise<void> {
    return this.sending.drained(systemClock, CLOSE_TIMEOUT);
  }

  received(text: string): void {
    try {
      const { format, news } = JSON.parse(text) as { format: number; news: KeyHint[] };
      if (format === 1) return this.deliver(news);
    } catch {
      // Whatever it meant, asking again finds it out.
    }
    this.missed();
  }

  missed(): void {
    this.context.listener.resumed();
  }

  watched(isWatched: boolean): void {
    if (isWatched === this.isWatched) return;
    this.isWatched = isWatched;
    // Also when the watch ends, so that idle waiters go back to polling.
    this.missed();
    if (!isWatched) this.onInterruption();
  }

  private deliver(news: readonly KeyHint[]): void {
    for (const hint of news) deliverHint(this.context.listener, hint.key, hint, false);
  }
}
