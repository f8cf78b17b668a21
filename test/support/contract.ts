import { lockStoreContract } from 'nestjs-distributed-lock/testing';

/** Declares the store contract's tests. They mostly wait for leases, and each has its own prefix, so they overlap. */
export function describeContract(title: string, createStore: Parameters<typeof lockStoreContract>[0]) {
  describe(`${title} keeps the store contract`, () => {
    for (const { name, run } of lockStoreContract(createStore)) it.concurrent(name, run, 60_000);
  });
}
