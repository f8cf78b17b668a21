import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';

/** The processes of one contender. They stay up between runs, so that they stay warm. */
export class Pool {
  private readonly workers: { child: ChildProcess; lines: AsyncIterator<string> }[] = [];

  constructor(
    private readonly command: string[],
    private readonly warmUpMs: number,
  ) {}

  /** Starts workers until there are `processes`, and warms new ones up. */
  async warm(processes: number, settings: object) {
    if (this.workers.length >= processes) return;
    while (this.workers.length < processes) {
      const child = spawn(this.command[0], this.command.slice(1), { stdio: ['pipe', 'pipe', 'inherit'] });
      this.workers.push({ child, lines: createInterface({ input: child.stdout })[Symbol.asyncIterator]() });
    }
    await this.run(processes, { ...settings, ms: this.warmUpMs });
  }

  /** Has `processes` workers make one run at the same time, and gives what each counted. */
  run(processes: number, settings: object) {
    return Promise.all(
      this.workers.slice(0, processes).map(async ({ child, lines }) => {
        child.stdin.write(`${new URLSearchParams(settings as Record<string, string>)}\n`);
        const { value, done } = await lines.next();
        if (done) throw new Error(`A worker ended: ${this.command.join(' ')}`);
        return JSON.parse(value);
      }),
    );
  }

  async close() {
    const running = this.workers.splice(0).filter(({ child }) => child.exitCode === null);
    await Promise.all(running.map(({ child }) => (child.stdin.end(), once(child, 'exit'))));
  }
}
