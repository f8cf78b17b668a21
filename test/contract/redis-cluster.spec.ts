import { Cluster } from 'ioredis';
import { RedisLockStore } from 'nestjs-distributed-lock';
import { describeContract } from '../support/contract.js';
import { Sharded } from '../support/topologies.js';

let cluster: Sharded;
beforeAll(async () => (cluster = await Sharded.start({ replicas: 1, downAfter: 15_000 })), 60_000);
afterAll(() => cluster.stop());

describeContract(
  "RedisLockStore on the app's Cluster, with replicas",
  () => new RedisLockStore(new Cluster(cluster.seeds, { lazyConnect: true })),
);
