import { type DynamicModule, Module } from '@nestjs/common';
import { DistributedLockModule } from 'nestjs-distributed-lock';
import { AccountsController } from './accounts/accounts.controller.js';
import { AccountsService } from './accounts/accounts.service.js';
import type { Backend } from './backend.js';
import { CatalogController } from './catalog/catalog.controller.js';
import { CatalogService } from './catalog/catalog.service.js';
import { Database } from './database/database.js';
import { OrdersController } from './orders/orders.controller.js';
import { OrdersService } from './orders/orders.service.js';

@Module({
  controllers: [OrdersController, CatalogController, AccountsController],
  providers: [OrdersService, CatalogService, AccountsService],
})
export class AppModule {
  static on(backend: Backend): DynamicModule {
    return {
      module: AppModule,
      imports: [DistributedLockModule.forRoot(backend.locks)],
      providers: [{ provide: Database, useFactory: () => backend.openDatabase() }],
    };
  }
}
