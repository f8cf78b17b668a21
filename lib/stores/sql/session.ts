import { watchForSilence } from '../silence.js';
import { StoreError } from '../store.js';
import type { Dialect, Driver, Rows } from './dialect.js';

/** A connection on which every step ends in time. */
export class Session {
  /** The server's id for it, if it was closed while the server had not answered a statement. */
  abandonedId: number | undefined;
  private readonly driver: Driver;
  private awaitsAnswer = false;
  private ended: Error | undefined;
  private interrupt: ((error: Error) => void) | undefined;

  /** `onLost` is called if the connection breaks or goes silent, but not after `close`. */
  constructor(
    private readonly dialect: Pick<Dialect, 'open' | 'causeOf'>,
    private readonly onLost: () => void,
  ) {
    this.driver = dialect.open((error) => this.lose(error));
  }

  get closed(): boolean {
    return this.ended !== undefined;
  }

  async connect(): Promise<void> {
    await this.step(() => this.driver.connect(), true);
  }

  /** Runs statements that change no lock. */
  read(statements: readonly string[]): Promise<Rows[]> {
    return this.step(() => this.run(statements), true);
  }

  /** Runs statements that may have taken effect even if they fail. */
  write(statements: readonly string[]): Promise<Rows[]> {
    return this.step(() => this.run(statements), false);
  }

  close(reason = new Error('its connection was closed')): void {
    if (this.ended) return;
    this.ended = reason;
    if (this.awaitsAnswer) this.abandonedId = this.driver.id();
    this.interrupt?.(reason);
    this.driver.destroy();
  }

  private lose(error: Error): void {
    if (this.ended) return;
    this.close(error);
    this.onLost();
  }

  private run(statements: readonly string[]): Promise<Rows[]> {
    this.awaitsAnswer = true;
    return this.driver.run(statements.join(';\n')).finally(() => (this.awaitsAnswer = false));
  }

  private async step<T>(start: () => Promise<T>, untouched: boolean): Promise<T> {
    const answered = watchForSilence('it', (failure) => this.lose(failure));
    try {
      return await new Promise<T>((resolve, reject) => {
        if (this.ended) return reject(this.ended);
        this.interrupt = reject;
        start().then(resolve, reject);
      });
    } catch (error) {
      throw new SqlError(error as Error, this.dialect.causeOf(error), untouched);
    } finally {
      answered();
    }
  }
}

/** Keeps only the text of a client's error: the object may carry the statement or the connection's settings. */
export class SqlError extends StoreError {
  readonly noTable: boolean;

  constructor(error: Error & { code?: string }, cause: ReturnType<Dialect['causeOf']>, untouched: boolean) {
    super(error.message || String(error.code), { untouched, permanent: cause === 'setting' });
    this.noTable = cause === 'no-table';
  }
}
