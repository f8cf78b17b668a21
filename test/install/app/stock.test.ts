import { Test } from '@nestjs/testing';
import { DistributedLockTestingModule } from 'nestjs-distributed-lock/testing';
import { StockService } from './stock.service';

it('loses no update', async () => {
  const module = await Test.createTestingModule({
    imports: [DistributedLockTestingModule],
    providers: [StockService],
  }).compile();
  const stock = { count: 10 };
  await Promise.all([1, 2, 3].map(() => module.get(StockService).deduct('tea', stock)));
  expect(stock.count).toBe(7);
  await module.close();
});
