import type { Integration } from './integration.js';
import { prototypeWith } from './method-hooks.js';

interface TransactionHost {
  /** Takes an optional propagation, optional options, and the callback. */
  withTransaction(): unknown;
  isTransactionActive(): boolean;
}

/** @nestjs-cls/transactional, with any adapter. Each connection has a host, which every `@Transactional` calls. */
export const clsTransactional: Integration = ({ hooks, transactions }, prototype) => {
  const owner = prototypeWith<TransactionHost>(prototype, [
    'withTransaction',
    'withoutTransaction',
    'isTransactionActive',
  ]);
  if (!owner) return;
  hooks.add(owner, 'withTransaction', (host, args, proceed) => {
    const propagation = typeof args[0] === 'string' ? args[0] : 'REQUIRED';
    const active = host.isTransactionActive();
    const opens =
      propagation === 'REQUIRES_NEW' || propagation === 'NESTED' || (propagation === 'REQUIRED' && !active);
    if (!opens) return proceed(args);
    return transactions.follow(
      { database: host, savepoint: active && propagation === 'NESTED' },
      args,
      proceed,
    );
  });
};
