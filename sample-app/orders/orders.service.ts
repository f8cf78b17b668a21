import { randomUUID } from 'node:crypto';
import { HttpException, HttpStatus, Injectable, UnprocessableEntityException } from '@nestjs/common';
import { Locked, RunOnce } from 'nestjs-distributed-lock';
import { Database } from '../database/database.js';

export interface Item {
  sku: string;
  count: number;
}

export interface Order {
  id: string;
  items: Item[];
}

/** The card that the shop's pretend payment provider declines. */
export const DECLINED_CARD = 'declined';

@Injectable()
export class OrdersService {
  constructor(private readonly database: Database) {}

  /** Locks every SKU of the order, or none. Orders for other SKUs go ahead meanwhile. */
  @Locked('stock:<items[].sku>')
  place(items: Item[]): Promise<Order> {
    return this.placeUnlocked(items);
  }

  /** A cart is bought once: a repeat gets a 409. A checkout that failed does not count, and can be tried again. */
  @RunOnce('checkout:<cartId>')
  async checkOut(cartId: string, items: Item[], card: string): Promise<Order> {
    if (card === DECLINED_CARD)
      throw new HttpException('The card was declined.', HttpStatus.PAYMENT_REQUIRED);
    return this.place(items);
  }

  /** Reads, checks and writes. With no lock around it, two orders can both take the last item. */
  async placeUnlocked(items: Item[]): Promise<Order> {
    const remaining = new Map<string, number>();
    for (const { sku, count } of items) {
      const stock = remaining.get(sku) ?? (await this.stockOf(sku));
      if (stock < count) throw new UnprocessableEntityException(`${sku} is sold out.`);
      remaining.set(sku, stock - count);
    }
    for (const [sku, stock] of remaining) await this.database.set(`stock:${sku}`, stock);

    const order = { id: randomUUID(), items };
    await this.database.append('orders', order);
    return order;
  }

  @Locked('stock:<sku>')
  async restock(sku: string, count: number): Promise<number> {
    const stock = (await this.stockOf(sku)) + count;
    await this.database.set(`stock:${sku}`, stock);
    return stock;
  }

  async stockOf(sku: string): Promise<number> {
    return (await this.database.get<number>(`stock:${sku}`)) ?? 0;
  }

  all(): Promise<Order[]> {
    return this.database.list('orders');
  }
}
