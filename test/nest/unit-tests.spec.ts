import { Locked, MemoryLockStore } from 'nestjs-distributed-lock';
import { bindLocks } from 'nestjs-distributed-lock/testing';
import { Room } from './app.js';
import { fakeTimerCases } from './fake-timers.js';

class Stock {
  constructor(private readonly room: Room) {}

  @Locked('stock', { wait: '1s' })
  async deduct(inside = () => this.room.visit()) {
    return inside();
  }
}

describe('bindLocks', () => {
  it('locks an instance made with new, which otherwise rejects and names it', async () => {
    const room = new Room();
    const stock = new Stock(room);
    await expect(stock.deduct()).rejects.toThrow('bindLocks(instance)');
    expect(bindLocks(stock)).toBe(stock);
    await Promise.all([stock.deduct(), stock.deduct()]);
    expect(room.most).toBe(1);
  });

  it('shares locks and re-entry between instances on one store, and no others', async () => {
    const [room, store] = [new Room(), new MemoryLockStore()];
    const [first, second] = [bindLocks(new Stock(room), store), bindLocks(new Stock(room), store)];
    await Promise.all([first.deduct(() => second.deduct()), second.deduct()]);
    expect(room.most).toBe(1);
    await Promise.all([first.deduct(), bindLocks(new Stock(room)).deduct()]);
    expect(room.most).toBe(2);
  });
});

fakeTimerCases(jest);
