import { encodeBatch, type ScriptMode } from '../redis/codec.js';
import type { Dialect } from '../redis/dialect.js';
import { BATCH } from './lua.generated.js';
import { RLockNames } from './rlock-names.js';

/** What Redisson publishes when it unlocks. Our own script spells it otherwise. */
const UNLOCKED = '0';

/** A grant in a hint would leave Java's waiters no chance. Our state is always a hash, in a Cluster too. */
const MODE: ScriptMode = { clustered: false, withoutTtl: false, grantsInHints: false };

/** Makes the Redis store's connection speak Redisson's RLock. */
export function redissonDialect(namePrefix: string): Dialect<RLockNames> {
  return {
    script: BATCH,
    // Redisson frees the lock of a dead holder by the TTL of its hash.
    needsTtl: true,
    names: (keyPrefix, prefix) => new RLockNames(keyPrefix + prefix, namePrefix),

    encode(script, operations, names) {
      const [, , ...rest] = encodeBatch(script, operations, names, MODE);
      const keys = rest.splice(0, operations.length);
      const states = keys.map((name, index) =>
        operations[index]?.type === 'advance' ? name : names.stateName(name),
      );
      return [script, String(2 * keys.length), ...keys, ...states, ...rest, '', names.ownPrefix];
    },

    async listen(subscriber, names, { listener }) {
      subscriber.on('pmessage', (_pattern: string, channel: string, message: string) => {
        if (message !== UNLOCKED) return;
        for (const key of names.keysOfChannel(channel)) {
          listener.wake(key);
          // It may have been a forceUnlock of our own hold.
          listener.revoked(key);
        }
      });
      await subscriber.psubscribe(names.unlockPattern);
    },
  };
}
