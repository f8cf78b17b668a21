import { createHash } from 'node:crypto';
import type { Redis } from 'ioredis';
import type { Operation } from '../operations.js';
import type { Answer, StoreConnection, StoreContext } from '../store.js';
import { decodeReply, encodeBatch } from './codec.js';
import { KeyNames } from './key-names.js';
import { Link } from './link.js';
import { BATCH } from './lua.generated.js';
import type { ClientFactory } from './source.js';

const BATCH_SHA = createHash('sha1').update(BATCH).digest('hex');

/** One app's two connections to Redis: one for scripts and one for hints. */
export class RedisConnection implements StoreConnection {
  private readonly names: KeyNames;
  private readonly commands: Link;
  private readonly hints: Link;

  constructor(
    clients: ClientFactory,
    private readonly context: StoreContext,
  ) {
    this.names = new KeyNames(clients.keyPrefix + context.prefix);
    const create = (): Redis => clients.create();
    // Loading the script first keeps batches in order, which a retry after NOSCRIPT does not.
    this.commands = new Link(create, async (client) => void (await this.run(client, [])));
    this.hints = new Link(create, (client) => this.subscribe(client));
    this.hints.open().catch(() => undefined);
  }

  execute(operations: readonly Operation[], answer: Answer): void {
    const { ready } = this.commands;
    const sent = ready
      ? this.run(ready, operations)
      : this.commands.open().then((client) => this.run(client, operations));
    sent.then(
      (replies) =>
        operations.forEach((operation, index) => answer(index, decodeReply(operation, replies[index]))),
      (error: Error) => operations.forEach((_, index) => answer(index, new Error(error.message))),
    );
  }

  async ping(): Promise<void> {
    await this.run(await this.commands.open(), []);
  }

  async *scan(kind: 'lock' | 'record', keyPrefix: string): AsyncIterable<string[]> {
    const client = await this.commands.open();
    for await (const page of client.scanStream({ match: this.names.pattern(kind, keyPrefix), count: 500 })) {
      yield (page as string[]).flatMap((name) => this.names.key(kind, name) ?? []);
    }
  }

  close(): Promise<void> {
    this.commands.close();
    this.hints.close();
    return Promise.resolve();
  }

  private run(client: Redis, operations: readonly Operation[]): Promise<unknown[]> {
    const args = encodeBatch(BATCH_SHA, operations, this.names);
    return client.call('evalsha', args).catch((error: Error) => {
      if (!error.message.startsWith('NOSCRIPT')) throw error;
      return client.call('eval', args.with(0, BATCH));
    }) as Promise<unknown[]>;
  }

  private async subscribe(client: Redis): Promise<void> {
    const { listener } = this.context;
    client.on('message', (_channel: string, message: string) => {
      const [, type, id, name] = /^(wake|revoked) (\S+) (.*)$/s.exec(message) ?? [];
      const key = name === undefined ? undefined : this.names.key('lock', name);
      if (key !== undefined) listener[type as 'wake' | 'revoked'](key, id as string);
    });
    await client.subscribe(this.names.channelPrefix + this.context.client);
    listener.resumed();
  }
}
