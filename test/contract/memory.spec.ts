import { MemoryLockStore } from 'nestjs-distributed-lock';
import { describeContract } from '../support/contract.js';

describeContract('MemoryLockStore', () => new MemoryLockStore());
