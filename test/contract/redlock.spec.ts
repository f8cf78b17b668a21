import { RedlockStore } from 'nestjs-distributed-lock';
import { describeContract } from '../support/contract.js';
import { useRedis } from '../support/redis-server.js';

const servers = [useRedis(), useRedis(), useRedis()];
const urls = () => servers.map((server) => server().url);

describeContract('RedlockStore', () => new RedlockStore(urls()));
