import { Inject } from '@nestjs/common';
import { CommandBus, CommandHandler, CqrsModule, EventBus, EventsHandler, ofType, Saga } from '@nestjs/cqrs';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { Locked } from 'nestjs-distributed-lock';
import { map } from 'rxjs';
import { sleep, until } from '../support/wait.js';
import { memoryLocks, useApps } from './app.js';

const { boot, compile } = useApps();

class Wallet {
  balance = 100;
  rewards = 0;

  /** Reads, lets `meanwhile` fire its event, and writes. */
  @Locked('wallet')
  async pay(meanwhile) {
    const before = this.balance;
    await meanwhile();
    await sleep(20);
    this.balance = before - 30;
    return this.rewards;
  }

  @OnEvent('paid')
  @Locked('wallet')
  async reward() {
    this.balance += 5;
    this.rewards++;
  }

  @OnEvent('paid-later', { async: true })
  rewardLater() {
    return this.reward();
  }

  @Locked('wallet', { reentrant: 'wait' })
  async rewardInTurn() {
    return this.reward();
  }
}

class Paid {}
class PaidForSaga {}
class Reward {}

@EventsHandler(Paid)
@CommandHandler(Reward)
class Handlers {
  @Inject(Wallet) wallet;

  handle() {
    return this.wallet.reward();
  }

  execute() {
    return this.wallet.reward();
  }

  @Saga()
  saga = (events) =>
    events.pipe(
      ofType(PaidForSaga),
      map(() => new Reward()),
    );
}

async function shop() {
  const app = await boot({
    imports: [memoryLocks(), EventEmitterModule.forRoot(), CqrsModule.forRoot()],
    providers: [Wallet, Handlers],
  });
  return {
    wallet: app.get(Wallet),
    emitter: app.get(EventEmitter2),
    events: app.get(EventBus),
    commands: app.get(CommandBus),
  };
}

it.each([
  ['emit()', ({ emitter }) => emitter.emit('paid')],
  ['emit() to an async listener', ({ emitter }) => emitter.emit('paid-later')],
  ['publish()', ({ events }) => events.publish(new Paid())],
  ['publishAll()', ({ events }) => events.publishAll([new Paid()])],
  ['a saga', ({ events }) => events.publish(new PaidForSaga())],
  ["any callback with reentrant: 'wait'", ({ wallet }) => void wallet.rewardInTurn()],
])("a listener fired by %s waits for the emitter's lock", async (_, fire) => {
  const app = await shop();
  expect(await app.wallet.pay(() => fire(app))).toBe(0);
  await until(() => app.wallet.rewards === 1);
  expect(app.wallet.balance).toBe(75);
});

it.each([
  ['emitAsync()', ({ emitter }) => emitter.emitAsync('paid')],
  ['emitAsync() to an async listener', ({ emitter }) => emitter.emitAsync('paid-later')],
  ['a command', ({ commands }) => commands.execute(new Reward())],
])('what the emitter awaits through %s re-enters', async (_, fire) => {
  const app = await shop();
  expect(await app.wallet.pay(() => fire(app))).toBe(1);
});

it('emit() still calls its listeners at once, and says whether there were any', async () => {
  const { emitter } = await shop();
  const listener = jest.fn();
  emitter.on('ping', listener);
  expect([emitter.emit('ping', 1, 2), emitter.emit('unheard')]).toEqual([true, false]);
  expect(listener.mock.calls).toEqual([[1, 2]]);
});

it("leaves a test's spies and stubs as they are", async () => {
  const app = await compile({
    imports: [memoryLocks(), EventEmitterModule.forRoot()],
    providers: [
      {
        provide: EventBus,
        useValue: Object.assign(Object.create(EventBus.prototype), { subscriptions: [] }),
      },
    ],
  });
  const spy = jest.spyOn(app.get(EventEmitter2), 'emit');
  await app.init();
  expect(app.get(EventEmitter2).emit).toBe(spy);
});
