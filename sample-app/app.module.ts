import { type DynamicModule, Module } from '@nestjs/common';
import { TerminusModule } from '@nestjs/terminus';
import { DistributedLockModule } from 'nestjs-distributed-lock';
import { LockMetricsModule } from 'nestjs-distributed-lock/prometheus';
import { LockHealthIndicator } from 'nestjs-distributed-lock/terminus';
import { AccountsController } from './accounts/accounts.controller.js';
import { AccountsService } from './accounts/accounts.service.js';
import type { Backend } from './backend.js';
import { CatalogController } from './catalog/catalog.controller.js';
import { CatalogService } from './catalog/catalog.service.js';
import { Database } from './database/database.js';
import { MonitoringController } from './monitoring.controller.js';
import { OrdersController } from './orders/orders.controller.js';
import { OrdersService } from './orders/orders.service.js';
import { StatisticsController } from './statistics/statistics.controller.js';
import { REPLICA, StatisticsService } from './statistics/statistics.service.js';

@Module({
  imports: [LockMetricsModule.forRoot(), TerminusModule],
  controllers: [
    OrdersController,
    CatalogController,
    AccountsController,
    StatisticsController,
    MonitoringController,
  ],
  providers: [OrdersService, CatalogService, AccountsService, StatisticsService, LockHealthIndicator],
})
export class AppModule {
  static on(backend: Backend, replica: string): DynamicModule {
    return {
      module: AppModule,
      imports: [DistributedLockModule.forRoot(backend.locks)],
      providers: [
        { provide: Database, useFactory: () => backend.openDatabase() },
        { provide: REPLICA, useValue: replica },
      ],
    };
  }
}
