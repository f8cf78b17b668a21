import { Test } from '@nestjs/testing';
import { DistributedLockModule } from 'nestjs-distributed-lock';
import { StockService } from './stock.service';

it('finds ioredis under jest', async () => {
  const module = await Test.createTestingModule({
    imports: [DistributedLockModule.forRoot({ redis: process.env.REDIS_URL, wait: '1m30s' })],
    providers: [StockService],
  }).compile();
  expect(await module.get(StockService).deduct('tea', { count: 1 })).toBe('stock:tea');
  await module.close();
}, 30_000);
