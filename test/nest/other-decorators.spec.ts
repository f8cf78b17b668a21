import { ClsPluginTransactional, Transactional, TransactionHost } from '@nestjs-cls/transactional';
import { Controller, Get, Inject, Param, UseGuards } from '@nestjs/common';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { Cron, ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { ClsModule } from 'nestjs-cls';
import { Locked, LockService } from 'nestjs-distributed-lock';
import { until } from '../support/wait.js';
import { memoryLocks, useApps } from './app.js';

const { boot, listen } = useApps();

describe.each(['above', 'below'])('written %s @Locked', (place) => {
  const Above = (decorator) => (place === 'above' ? decorator : () => undefined);
  const Below = (decorator) => (place === 'below' ? decorator : () => undefined);

  it('@Get and @UseGuards keep working', async () => {
    const deny = { canActivate: () => false };
    @Controller()
    class Shop {
      @Inject(LockService) locks;

      @Above(Get('open/:id'))
      @Locked('shop:<name>')
      @Below(Get('open/:id'))
      async open(@Param('id') name: string) {
        return this.locks.current().keys;
      }

      @Get('closed')
      @Above(UseGuards(deny))
      @Locked('shop')
      @Below(UseGuards(deny))
      async closed() {
        return {};
      }
    }
    const { get } = await listen({ imports: [memoryLocks()], controllers: [Shop] });
    expect(await get('/open/7')).toEqual({ status: 200, body: ['shop:7'] });
    expect((await get('/closed')).status).toBe(403);
  });

  it('@Cron and @OnEvent keep working', async () => {
    const keys = [];
    class Tasks {
      @Inject(LockService) locks;

      @Above(Cron('0 0 1 1 *', { name: 'yearly' }))
      @Locked('yearly')
      @Below(Cron('0 0 1 1 *', { name: 'yearly' }))
      async yearly() {
        keys.push(...this.locks.current().keys);
      }

      @Above(OnEvent('paid'))
      @Locked('order:<event.id>')
      @Below(OnEvent('paid'))
      async paid(event) {
        keys.push(...this.locks.current().keys);
      }
    }
    const imports = [memoryLocks(), ScheduleModule.forRoot(), EventEmitterModule.forRoot()];
    const app = await boot({ imports, providers: [Tasks] });
    await app.get(EventEmitter2).emitAsync('paid', { id: 7 });
    await app.get(SchedulerRegistry).getCronJob('yearly').fireOnTick();
    await until(() => keys.length === 2);
    expect(keys).toEqual(['order:7', 'yearly']);
  });

  it("@Transactional keeps working, and each waiter stays in its caller's transaction", async () => {
    class Ledger {
      @Inject(LockService) locks;
      @Inject(TransactionHost) host;

      @Above(Transactional())
      @Locked('account:<id>')
      @Below(Transactional())
      async post(id) {
        return [this.locks.current().keys[0], this.host.tx.id];
      }
    }
    let transactions = 0;
    const adapter = {
      optionsFactory: () => ({
        getFallbackInstance: () => ({}),
        wrapWithTransaction: (options, run, setTx) => (setTx({ id: ++transactions }), run()),
      }),
    };
    const cls = ClsModule.forRoot({ global: true, plugins: [new ClsPluginTransactional({ adapter })] });
    const ledger = (await boot({ imports: [memoryLocks(), cls], providers: [Ledger] })).get(Ledger);
    expect(await Promise.all([ledger.post(7), ledger.post(7), ledger.post(7)])).toEqual(
      [1, 2, 3].map((transaction) => ['account:7', transaction]),
    );
  });
});
