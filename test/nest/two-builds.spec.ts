import * as common from '@nestjs/common';
import * as core from '@nestjs/core';
import * as first from 'nestjs-distributed-lock';
import { failureOf, memoryLocks, useApps } from './app.js';

const { boot } = useApps();

// A second copy of the package on the same Nest, as when an app loads both the CommonJS and the ES module build.
let second;
jest.doMock('@nestjs/common', () => common).doMock('@nestjs/core', () => core);
jest.isolateModules(() => (second = jest.requireActual('nestjs-distributed-lock')));

it("injects the other build's LockService, and knows errors by the other build's classes", async () => {
  expect(second.LockBusyError).not.toBe(first.LockBusyError);
  class Library {
    @common.Inject(second.LockService) locks;
  }
  const { locks } = (await boot({ imports: [memoryLocks()], providers: [Library] })).get(Library);
  await locks.acquire('k');
  const error = await failureOf(locks.acquire('k', { wait: 0 }));

  class OwnError extends second.LockBusyError {}
  const types = [second.LockBusyError, second.LockError, Error, second.LockLostError, OwnError];
  expect(types.map((type) => error instanceof type)).toEqual([true, true, true, false, false]);
  expect(new OwnError([], 0) instanceof OwnError).toBe(true);
  for (const other of [null, 'text', { code: 'LOCK_BUSY' }])
    expect(other instanceof first.LockBusyError).toBe(false);
});
