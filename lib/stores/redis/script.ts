import { createHash } from 'node:crypto';
import type { Redis } from 'ioredis';
import { toError } from '../../errors.js';
import type { Operation } from '../operations.js';
import { decodeReply } from './codec.js';
import type { Dialect, ScriptMode } from './dialect.js';
import { explain, needsNewConnection, redirectionIn } from './failures.js';
import { followUp } from './follow-up.js';
import { callFlat } from './ioredis-internals.js';
import { failAll, type Job } from './job.js';
import type { KeyNames } from './key-names.js';
import type { Link } from './link.js';

/** Calls the script of a dialect on one server. */
export class Script {
  private readonly hash: string;

  constructor(
    private readonly dialect: Dialect,
    private readonly names: KeyNames,
    private readonly mode: () => ScriptMode,
  ) {
    this.hash = createHash('sha1').update(dialect.script).digest('hex');
  }

  /**
   * Sends a job on `client`, the ready client of `link`, and answers it. If the server has forgotten the script,
   * the job is sent again with the script's text, and `resent` is called right after that.
   */
  send(link: Link, client: Redis, job: Job, resent?: () => void, inFull = false): void {
    const { operations, answer } = job;
    const answerOne = (reply: unknown, index: number): void => {
      if (!(reply instanceof Promise))
        return answer(index, decodeReply(operations[index] as Operation, reply));
      reply.then(
        (complete) => answerOne(complete, index),
        (error) => answer(index, this.failure(link, client, error)),
      );
    };
    const answerAll = (replies: unknown[]): void =>
      (replies.length > operations.length ? followUp(client, replies) : replies).forEach(answerOne);
    const fail = (error: unknown): void => {
      if (inFull || !isScriptMissing(error)) return failAll(job, this.failure(link, client, error));
      this.send(link, client, job, undefined, true);
      resent?.();
    };
    if (job.asking) client.asking().catch(() => undefined);
    this.call(client, operations, inFull).then(answerAll, fail);
  }

  /** For operations whose order does not matter. Gives the replies as they come from the script. */
  async run(client: Redis, operations: readonly Operation[]): Promise<unknown[]> {
    try {
      return await this.call(client, operations, false);
    } catch (error) {
      if (!isScriptMissing(error)) throw error;
      return this.call(client, operations, true);
    }
  }

  /** Says what a rejected call means for its operations, and replaces the connection if that may help. */
  failure(link: Link, client: Redis, error: unknown): Error {
    if (needsNewConnection(error)) link.drop(client, error);
    return (this.mode().clustered && redirectionIn(error)) || explain(error);
  }

  /** `inFull`: sends the script's text, which the server then keeps, and not its hash. */
  private call(client: Redis, operations: readonly Operation[], inFull: boolean): Promise<unknown[]> {
    const { dialect } = this;
    const args = dialect.encode(inFull ? dialect.script : this.hash, operations, this.names, this.mode());
    return callFlat(client, inFull ? 'eval' : 'evalsha', args) as Promise<unknown[]>;
  }
}

function isScriptMissing(error: unknown): boolean {
  return toError(error).message.startsWith('NOSCRIPT');
}
