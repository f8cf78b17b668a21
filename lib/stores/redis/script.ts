import { createHash } from 'node:crypto';
import { Command, Redis } from 'ioredis';
import { toError } from '../../errors.js';
import type { Operation } from '../operations.js';
import type { Answer } from '../store.js';
import type { Dialect } from './dialect.js';
import { explain, redirectionIn } from './failures.js';
import type { KeyNames } from './key-names.js';

/** Operations that go in one script call. In a Cluster they share a slot. */
export interface Job {
  readonly operations: readonly Operation[];
  readonly answer: Answer;
  /** They were sent here by ASK, because their slot is on its way to this node. */
  readonly asking?: boolean;
}

export function failAll({ operations, answer }: Job, failure: Error): void {
  for (let index = 0; index < operations.length; index++) answer(index, failure);
}

/** The picked operations of a job, as a job of their own. */
export function partOf({ operations, answer, asking }: Job, indexes: readonly number[]): Job {
  return {
    operations: indexes.map((index) => operations[index] as Operation),
    answer: (index, outcome) => answer(indexes[index] as number, outcome),
    asking,
  };
}

export function isScriptMissing(error: unknown): boolean {
  return toError(error).message.startsWith('NOSCRIPT');
}

/** `client.call`, less its flattening of `args`, which is a tenth of what a lone lock costs this process. */
function send(client: Pick<Redis, 'call'>, name: string, args: string[]): unknown {
  // A client from another copy of ioredis needs a Command from that copy.
  if (!(client instanceof Redis)) return client.call(name, args);
  const command = new Command(name, [], { replyEncoding: 'utf8' });
  command.args = args;
  const reply = client.sendCommand(command);
  // Our clients write at once and never resend. Left in, the text would stay alive until a full collection.
  args.length = 0;
  return reply;
}

/** Calls the script of a dialect. */
export class Script {
  private readonly hash: string;

  constructor(
    readonly dialect: Dialect,
    readonly names: KeyNames,
    readonly clustered: boolean,
  ) {
    this.hash = createHash('sha1').update(dialect.script).digest('hex');
  }

  /** `inFull`: sends the script's text, which the server then keeps, and not its hash. */
  call(client: Redis, { operations, asking }: Omit<Job, 'answer'>, inFull = false): Promise<unknown[]> {
    const { dialect } = this;
    const args = dialect.encode(inFull ? dialect.script : this.hash, operations, this.names, {
      clustered: this.clustered,
      withoutTtl: false,
      grantsInHints: false,
    });
    if (asking) client.asking().catch(() => undefined);
    return send(client, inFull ? 'eval' : 'evalsha', args) as Promise<unknown[]>;
  }

  /** `call` for when the order of calls does not matter. */
  async run(client: Redis, operations: readonly Operation[]): Promise<unknown[]> {
    try {
      return await this.call(client, { operations });
    } catch (error) {
      if (!isScriptMissing(error)) throw error;
      return this.call(client, { operations }, true);
    }
  }

  /** What a rejected call means for its operations. */
  failure(error: unknown, untouched?: boolean): Error {
    return (this.clustered && redirectionIn(error)) || explain(error, untouched);
  }
}
