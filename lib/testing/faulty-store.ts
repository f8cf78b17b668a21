import type { Operation } from '../stores/operations.js';
import type { LockStore, StoreConnection, StoreContext } from '../stores/store.js';
import type { Clock } from '../support/clock.js';

/** `fail`: not applied. `lose-reply`: applied, but reported as failed. `drop`: neither applied nor answered. */
export type Fault = 'fail' | 'lose-reply' | 'drop';

/** Passes one app's operations on to a real store, and lets a test watch them and break the way there. */
export class FaultyStore implements LockStore {
  /** Every operation that the engine has sent. */
  readonly sent: Operation[] = [];
  fault: (operation: Operation) => Fault | undefined = () => undefined;
  /** Whether hints from the store get through. */
  hints = true;
  private connection: StoreConnection | undefined;
  private crashed = false;

  constructor(private readonly store: LockStore) {}

  get clock(): Clock | undefined {
    return this.store.clock;
  }

  whyUnsupported: NonNullable<LockStore['whyUnsupported']> = (lock) => this.store.whyUnsupported?.(lock);

  /** Applies `fault` to the next operation of this type only. */
  once(type: Operation['type'], fault: Fault): void {
    this.fault = (operation) => {
      if (operation.type !== type) return undefined;
      this.fault = () => undefined;
      return fault;
    };
  }

  /** To the store, the process is dead from now on. */
  async crash(): Promise<void> {
    this.crashed = true;
    this.hints = false;
    this.fault = () => 'fail';
    await this.connection?.close();
  }

  connect({ listener, ...context }: StoreContext): StoreConnection {
    const connection = (this.connection = this.store.connect({
      ...context,
      listener: {
        wake: (key, id) => this.hints && listener.wake(key, id),
        granted: (...hint) => this.hints && listener.granted?.(...hint),
        revoked: (key) => this.hints && listener.revoked(key),
        resumed: () => this.hints && listener.resumed(),
        reset: () => this.hints && listener.reset(),
      },
    }));
    const deliversHints = (): boolean => this.hints && connection.deliversHints === true;
    return {
      get deliversHints() {
        return deliversHints();
      },
      execute: (operations, answer) => {
        this.sent.push(...operations);
        const planned = operations.map((operation, index) => ({
          operation,
          index,
          fault: this.fault(operation),
        }));
        for (const { index, fault } of planned)
          if (fault === 'fail') answer(index, new Error('injected failure'));
        const passed = planned.filter(({ fault }) => fault === undefined || fault === 'lose-reply');
        if (passed.length === 0) return;
        connection.execute(
          passed.map(({ operation }) => operation),
          (position, outcome) => {
            const { index, fault } = passed[position] as (typeof passed)[number];
            answer(index, fault ? new Error('injected loss of the reply') : outcome);
          },
        );
      },
      ping: () => (this.crashed ? Promise.reject(new Error('crashed')) : connection.ping()),
      scan: (kind, keyPrefix) => connection.scan(kind, keyPrefix),
      close: () => (this.crashed ? Promise.resolve() : connection.close()),
    };
  }
}
