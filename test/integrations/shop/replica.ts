// A shop on PostgreSQL that calls the method of `Shop` that its test names, and reports how each call ended.
import { Inject, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { DistributedLockModule, Locked, LockService, ReadLock, RunOnce } from 'nestjs-distributed-lock';
import { libraries } from './libraries.js';

const { library, postgres, redis } = JSON.parse(process.argv[2]);
let app;
const { imports, transactional, query } = libraries[library](postgres, () => app);
const fail = () => Promise.reject(new Error('declined'));

class Shop {
  @Inject(LockService) locks;

  async sell() {
    const [{ count }] = await query('SELECT count FROM stock');
    await query(`UPDATE stock SET count = ${count - 1}`);
  }

  @transactional()
  @Locked('stock')
  async lockBelow() {
    await this.sell();
  }

  @Locked('stock')
  @transactional()
  async lockAbove() {
    await this.sell();
  }

  @transactional()
  async inCallersTransaction() {
    await this.lockAbove();
  }

  @transactional()
  async twice() {
    await this.lockAbove();
    await this.lockAbove();
  }

  @transactional()
  async twiceAtOnce() {
    await Promise.all([this.lockAbove(), this.lockAbove()]);
  }

  @transactional()
  @Locked('stock', { keepUntilCommit: false })
  async releasedEarly() {
    await this.sell();
  }

  @transactional()
  async sellAndFail() {
    await this.lockAbove();
    await fail();
  }

  @transactional()
  async loseInside() {
    await this.lockAbove();
    await this.locks.forceRelease('stock');
  }

  @Locked('stock')
  @transactional()
  async loseAround() {
    await this.sell();
    await this.locks.forceRelease('stock');
  }

  @RunOnce('<id>')
  async sellOnce(id) {
    await this.lockAbove();
  }

  @transactional()
  async checkOut(id, declined) {
    await this.sellOnce(id);
    if (declined) await fail();
  }

  @ReadLock('catalog')
  async browse() {}

  @transactional('REQUIRES_NEW')
  @Locked('audit')
  async audit() {}

  @transactional('NESTED')
  async savepoint(id, declined) {
    await this.sellOnce(id);
    if (declined) await fail();
  }

  /** Gives the keys that are still held when the inner calls have ended. */
  @transactional()
  async nest(id, declined) {
    await this.savepoint(id, declined).catch(() => undefined);
    await this.audit();
    await this.browse();
    const held = [];
    for await (const { key } of this.locks.list()) held.push(key);
    return held.sort();
  }
}

@Module({ imports: [...imports, DistributedLockModule.forRoot({ redis, wait: '30s' })], providers: [Shop] })
class ShopModule {}

async function main() {
  app = await NestFactory.createApplicationContext(ShopModule, { logger: ['error'] });
  const shop = app.get(Shop);
  process.on('message', async ({ method, args, times }) => {
    const call = () =>
      shop[method](...args).then(
        (value) => value ?? 'done',
        (error) => error.code ?? error.message,
      );
    process.send({ type: 'outcomes', outcomes: await Promise.all(Array.from({ length: times }, call)) });
  });
  process.on('disconnect', () => process.exit(1));
  process.send({ type: 'ready' });
}

void main();
