import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { Locked, LockService } from 'nestjs-distributed-lock';

@Injectable()
export class StockService {
  constructor(private readonly locks: LockService) {}

  @Locked('stock:<skuId>')
  async deduct(skuId: string, stock: { count: number }): Promise<string | undefined> {
    const before = stock.count;
    await sleep(5);
    stock.count = before - 1;
    return this.locks.current()?.keys[0];
  }
}
