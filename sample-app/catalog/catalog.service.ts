import { Injectable } from '@nestjs/common';
import { ReadLock, WriteLock } from 'nestjs-distributed-lock';
import { Database } from '../database/database.js';

export interface Product {
  sku: string;
  price: number;
}

/** The product cache that all replicas serve from. */
@Injectable()
export class CatalogService {
  constructor(private readonly database: Database) {}

  @ReadLock('catalog')
  products(): Promise<Product[]> {
    return this.database.list('catalog');
  }

  /** The cache is empty or partial for most of this method, and no reader may see that. */
  @WriteLock('catalog')
  async rebuild(products: Product[]): Promise<void> {
    await this.database.clear('catalog');
    for (const product of products) await this.database.append('catalog', product);
  }
}
