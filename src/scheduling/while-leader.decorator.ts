import type { Duration } from '../../lib/duration.js';
import type { Lock } from '../../lib/lock.js';
import { checkOptionNames } from '../../lib/option-checks.js';
import { describeMethod } from '../decorators/wrap-method.js';
import { compileKey, type KeySpec, nameOfKey } from '../keys/key-resolver.js';
import { naming } from '../lock.interceptor.js';
import { declare, lockDirectCalls } from './declaration.js';

/** Options of `@WhileLeader`. */
export interface WhileLeaderOptions {
  /** How long a leader that died goes unreplaced. Default: the module's. */
  lease?: Duration;
  /** Names the lock in events and metrics. Default: the key. */
  name?: string;
}

/**
 * Runs a long-lived method on one replica at a time, from boot to shutdown. The method gets the `Lock`, and should
 * return soon after its `signal` aborts. Whenever it ends, this replica tries to become leader again.
 *
 * @param key An ordinary lock key. It may use `<this.property>`.
 * @throws LockUsageError at boot, if another method has the same key.
 * @example
 * ```ts
 * class OutboxRelay {
 *   @WhileLeader('shop.outbox')
 *   async relay({ signal }: Lock): Promise<void> {
 *     while (!signal.aborted) await relayNextBatch(signal);
 *   }
 * }
 * ```
 */
export function WhileLeader(
  key: KeySpec,
  options: WhileLeaderOptions = {},
): <T extends (lock: Lock) => PromiseLike<unknown>>(
  prototype: object,
  property: string | symbol,
  descriptor: TypedPropertyDescriptor<T>,
) => void {
  return (prototype, property, descriptor) => {
    const decorated = describeMethod(prototype, property, descriptor);
    const { title, original } = decorated;
    naming(title, () => checkOptionNames('@WhileLeader', options, ['lease', 'name']));
    const locked = lockDirectCalls(prototype, property, descriptor, decorated, {
      resolveKey: compileKey(key, title, original),
      options: { ...options, name: options.name ?? nameOfKey(key, title) },
    });
    declare({ kind: 'leader', prototype, property, locked });
  };
}
