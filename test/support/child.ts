import { type ChildProcess, fork } from 'node:child_process';
import { join } from 'node:path';
import { until } from './wait.js';

/** A TypeScript program in a process of its own. It reads its settings from argv[2] and reports by `process.send`. */
export class Child {
  readonly messages = [];
  readonly process: ChildProcess;
  readonly exited: Promise<number | null>;
  output = '';

  constructor(program: string, settings: unknown = {}, { env = {}, execArgv = [] } = {}) {
    this.process = fork(program, [JSON.stringify(settings)], {
      execArgv: ['--require', join(__dirname, 'register.cjs'), ...execArgv],
      env: { ...process.env, ...env },
      silent: true,
    });
    this.process.on('message', (message) => this.messages.push(message));
    for (const stream of [this.process.stdout, this.process.stderr])
      stream.on('data', (text) => (this.output += text));
    this.exited = new Promise((resolve) => this.process.once('close', resolve));
  }

  send(message) {
    this.process.send(message);
  }

  /** Takes the first message of this type that has not been taken yet. */
  async next(type: string, timeout = 20_000) {
    const find = () => this.messages.find((message) => message.type === type);
    await until(() => find() || this.process.stdout.closed, timeout).catch(() => undefined);
    const message = find();
    if (!message) {
      const when = this.process.stdout.closed ? 'before it ended' : `within ${timeout} ms`;
      throw new Error(
        `The child sent no '${type}' ${when}:\n${JSON.stringify(this.messages)}\n${this.output}`,
      );
    }
    this.messages.splice(this.messages.indexOf(message), 1);
    return message;
  }

  async kill() {
    this.process.kill('SIGKILL');
    await this.exited;
  }
}

/** Gives a function that starts children, which are killed after each test. */
export function useChildren() {
  const children: Child[] = [];
  afterEach(() => Promise.all(children.splice(0).map((child) => child.kill())));
  return (...args: ConstructorParameters<typeof Child>) => {
    const child = new Child(...args);
    children.push(child);
    return child;
  };
}
