import { Body, Controller, Get, Put } from '@nestjs/common';
import { readCount, readId, readList } from '../input.js';
import { CatalogService, type Product } from './catalog.service.js';

@Controller('catalog')
export class CatalogController {
  constructor(private readonly catalog: CatalogService) {}

  @Get()
  products(): Promise<Product[]> {
    return this.catalog.products();
  }

  @Put()
  async rebuild(@Body('products') given: unknown): Promise<Product[]> {
    const products = readList('products', given, ({ sku, price }) => ({
      sku: readId('sku', sku),
      price: readCount('price', price),
    }));
    await this.catalog.rebuild(products);
    return products;
  }
}
