// A Nest app that takes locks as its test tells it to. A command is a method of `Replica`.
import { existsSync } from 'node:fs';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Redis } from 'ioredis';
import { DistributedLockModule, Locked, LockService, ReadLock, Semaphore } from 'nestjs-distributed-lock';
import { blockEventLoop, deferred, sleep } from '../support/wait.js';
import { clock } from './clock.js';

const options = JSON.parse(process.argv[2]);
const send = (type, facts = {}) => process.send({ type, at: clock(), ...facts });
const together = (count, work) => Promise.all(Array.from({ length: count }, work));

@Injectable()
class Replica {
  readonly data = new Redis(options.redis, { lazyConnect: true });
  private readonly finishers = new Map();
  private current;

  constructor(private readonly locks: LockService) {}

  @Locked('<key>')
  async exclusive(key, body) {
    return body();
  }

  @Locked('<keys[]>')
  async several(keys, body) {
    return body();
  }

  @Locked('<key>', { fair: true })
  async fair(key, body) {
    return body();
  }

  @ReadLock('<key>')
  async read(key, body) {
    return body();
  }

  @Semaphore('<key>', { permits: 2 })
  async semaphore(key, body) {
    return body();
  }

  /** Holds until `finish`, noting the last moment at which the lock said that it was held. */
  async hold({ id = 'hold', key = 'k', how = 'exclusive' }) {
    let lastHeld;
    const body = async () => {
      const lock = (this.current = this.locks.current());
      const finished = deferred();
      this.finishers.set(id, finished.resolve);
      lock.signal.addEventListener('abort', () => send('aborted', { reason: lock.signal.reason.reason }));
      const sampling = setInterval(() => {
        const time = clock();
        if (lock.held) lastHeld = time;
      }, 2);
      lastHeld = clock();
      send('entered', { id, token: lock.token });
      await finished.promise;
      clearInterval(sampling);
      return 'done';
    };
    await this[how](key, body).then(
      (result) => send('resolved', { id, result }),
      ({ code, reason, result }) => send('rejected', { id, code, reason, result, lastHeld }),
    );
  }

  finish({ id = 'hold' }) {
    this.finishers.get(id)();
  }

  probe() {
    send('probed', { held: this.current.held, aborted: this.current.signal.aborted });
  }

  /** Blocks the event loop until a file appears, and looks at the lock before anything else can run. */
  block({ until }) {
    while (!existsSync(until)) blockEventLoop(10);
    this.probe();
  }

  /** Adds one to a counter for each key, by a read and a write. */
  async count({ keys, callers, rounds }) {
    const body = async () => {
      for (const key of keys) await this.data.set(key, Number(await this.data.get(key)) + 1);
      await this.data.rpush('tokens', this.locks.current().token);
    };
    await together(callers, async () => {
      for (let round = 0; round < rounds; round++) await this.several(keys, body);
    });
    send('counted');
  }

  async queue({ tickets }) {
    for (const ticket of tickets) void this.fair('k', () => this.data.rpush('entered', ticket));
    // Answered after the acquires before it, so they have arrived.
    await this.locks.inspect('k');
    send('queued');
  }

  async churn({ from, to }) {
    let next = from;
    let ran = 0;
    await together(256, async () => {
      while (next < to) await this.exclusive(`key:${next++}`, () => ran++);
    });
    await sleep(0);
    globalThis.gc();
    send('churned', { ran, heap: process.memoryUsage().heapUsed });
  }
}

@Module({ imports: [DistributedLockModule.forRoot(options)], providers: [Replica] })
class ReplicaModule {}

async function main() {
  const app = await NestFactory.createApplicationContext(ReplicaModule, { logger: false });
  const replica = app.get(Replica);
  process.on('message', async ({ command, ...details }) => {
    if (command !== 'close') return replica[command](details);
    await app.close();
    send('closed');
    // From here on, only a handle that the package has left behind, or a body, keeps the process alive.
    process.channel.unref();
  });
  process.on('disconnect', () => process.exit(1));
  await app.get(LockService).withLock(`warm-up:${process.pid}`, () => undefined);
  send('ready');
}

void main();
