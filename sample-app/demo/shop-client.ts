import type { Order } from '../orders/orders.service.js';

/** Calls the shop over HTTP as a load balancer would: each request goes to the next replica. */
export class ShopClient {
  private requests = 0;

  constructor(private readonly urls: readonly string[]) {}

  /** Gives the status of the answer. */
  async send(method: 'POST' | 'PUT', path: string, body: object): Promise<number> {
    const headers = { 'content-type': 'application/json' };
    const response = await this.fetch(path, { method, headers, body: JSON.stringify(body) });
    await response.arrayBuffer();
    return response.status;
  }

  async get<T>(path: string): Promise<T> {
    const response = await this.fetch(path);
    if (!response.ok) throw new Error(`GET ${path} answered ${response.status}.`);
    return (await response.json()) as T;
  }

  /** Counts from the orders that the shop has stored, not from what it answered. */
  async sold(sku: string): Promise<number> {
    const items = (await this.get<Order[]>('/orders')).flatMap((order) => order.items);
    return items.reduce((sum, item) => sum + (item.sku === sku ? item.count : 0), 0);
  }

  private fetch(path: string, init?: RequestInit): Promise<Response> {
    return fetch(`${this.urls[this.requests++ % this.urls.length]}${path}`, init);
  }
}
