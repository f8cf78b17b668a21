import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { Child } from '../support/child.js';

/** Processes that run replica.ts under one prefix. */
export class Replicas {
  readonly prefix = `${randomUUID()}:`;
  readonly children: Child[] = [];

  constructor(readonly redis: string) {}

  /** Loads one process for each of `settings`. They boot when `boot` is called. */
  async load(...settings: { env?: object; [setting: string]: unknown }[]) {
    const { redis, prefix } = this;
    const children = settings.map(
      ({ env, ...rest }) =>
        new Child(
          join(__dirname, rest.released ? 'released-replica.ts' : 'replica.ts'),
          { redis, prefix, ...rest },
          { env },
        ),
    );
    this.children.push(...children);
    await Promise.all(children.map((child) => child.next('loaded', 60_000)));
    return children;
  }

  async boot(...children: Child[]) {
    for (const child of children) child.send({});
    await Promise.all(children.map((child) => child.next('ready')));
    return children;
  }

  async start(...settings: Parameters<Replicas['load']>) {
    return this.boot(...(await this.load(...settings)));
  }

  /** Closes the apps, and gives the exit codes of their processes, which must end by themselves. */
  close(children = this.children.filter((child) => child.process.connected)) {
    for (const child of children) child.send({});
    return Promise.all(children.map((child) => child.exited));
  }

  kill() {
    return Promise.all(this.children.map((child) => child.kill()));
  }

  /** What all of them have reported, in the order in which it happened. */
  reports(type: string, job?: string) {
    return this.children
      .flatMap((child) => child.messages.map((message) => ({ ...message, child })))
      .filter((message) => message.type === type && (job === undefined || message.job === job))
      .sort((a, b) => a.time - b.time);
  }
}
