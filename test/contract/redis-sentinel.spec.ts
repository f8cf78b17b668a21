import { RedisLockStore } from 'nestjs-distributed-lock';
import { describeContract } from '../support/contract.js';
import { Sentinels } from '../support/topologies.js';

let sentinels: Sentinels;
beforeAll(async () => (sentinels = await Sentinels.start({ downAfter: 15_000 })), 60_000);
afterAll(() => sentinels.stop());

describeContract('RedisLockStore through Sentinel, with replicas', () => new RedisLockStore(sentinels.redis));
