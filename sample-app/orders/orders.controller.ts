import { Body, Controller, Get, Param, Post } from '@nestjs/common';
import { readCount, readId, readList } from '../input.js';
import { type Item, type Order, OrdersService } from './orders.service.js';

@Controller()
export class OrdersController {
  constructor(private readonly orders: OrdersService) {}

  @Post('stock/:sku')
  async restock(@Param('sku') sku: string, @Body('count') count: unknown): Promise<Item> {
    return { sku, count: await this.orders.restock(readId('sku', sku), readCount('count', count, 1)) };
  }

  @Get('stock/:sku')
  async stock(@Param('sku') sku: string): Promise<Item> {
    return { sku, count: await this.orders.stockOf(readId('sku', sku)) };
  }

  @Post('orders')
  place(@Body('items') items: unknown): Promise<Order> {
    return this.orders.place(readItems(items));
  }

  /** Here only to show what happens without the lock. */
  @Post('orders/unlocked')
  placeUnlocked(@Body('items') items: unknown): Promise<Order> {
    return this.orders.placeUnlocked(readItems(items));
  }

  @Post('carts/:cartId/checkout')
  checkOut(
    @Param('cartId') cartId: string,
    @Body('items') items: unknown,
    @Body('card') card: unknown,
  ): Promise<Order> {
    return this.orders.checkOut(readId('cartId', cartId), readItems(items), readId('card', card));
  }

  @Get('orders')
  all(): Promise<Order[]> {
    return this.orders.all();
  }
}

function readItems(items: unknown): Item[] {
  return readList('items', items, ({ sku, count }) => ({
    sku: readId('sku', sku),
    count: readCount('count', count, 1),
  }));
}
