import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';

/** A run that is this much overdue has hung. */
const PATIENCE = 30_000;

/** The processes of one contender. They stay up between runs, so that they stay warm. */
export class Pool {
  private readonly workers: { child: ChildProcess; lines: AsyncIterator<string> }[] = [];

  constructor(private readonly command: string[]) {}

  /** Starts workers until there are `processes`, and gives whether any is new. */
  grow(processes: number) {
    const before = this.workers.length;
    while (this.workers.length < processes) {
      const child = spawn(this.command[0], this.command.slice(1), { stdio: ['pipe', 'pipe', 'inherit'] });
      child.stdin.on('error', () => undefined);
      this.workers.push({ child, lines: createInterface({ input: child.stdout })[Symbol.asyncIterator]() });
    }
    return this.workers.length > before;
  }

  /** Has `processes` workers make one run at the same time, and gives what each counted. */
  async run(processes: number, settings: { ms: number }) {
    const overdue = setTimeout(() => void this.close(), settings.ms + PATIENCE);
    const reports = this.workers.slice(0, processes).map(async ({ child, lines }, index) => {
      child.stdin.write(`${new URLSearchParams({ ...settings, index } as never)}\n`);
      const { value, done } = await lines.next();
      if (done) throw new Error(`A worker failed or hung: ${this.command.join(' ')}`);
      return JSON.parse(value);
    });
    return Promise.all(reports).finally(() => clearTimeout(overdue));
  }

  async close() {
    const running = this.workers
      .splice(0)
      .filter(({ child }) => (child.exitCode ?? child.signalCode) === null);
    await Promise.all(running.map(({ child }) => (child.kill('SIGKILL'), once(child, 'exit'))));
  }
}
