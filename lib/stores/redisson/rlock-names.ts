import { checkKey } from '../../keys.js';
import { KeyNames } from '../redis/key-names.js';

const CHANNEL_START = 'redisson_lock__channel:';
const escapeGlob = (text: string): string => text.replace(/[\\*?[\]]/g, '\\$&');

/** Names locks as Redisson does: exactly, with nothing escaped. All else goes under the module's prefix. */
export class RLockNames extends KeyNames {
  /** Starts the name of every key that Redisson does not know of. */
  readonly ownPrefix: string;
  /** Matches the channels on which Redisson announces that one of these locks is free. */
  readonly unlockPattern = `${CHANNEL_START}*`;

  constructor(
    prefix: string,
    private readonly namePrefix: string,
  ) {
    // A brace in the prefix would pick the Cluster slot.
    const ownPrefix = `${prefix.replace(/[{}]/g, encodeURIComponent)}redisson:`;
    super(ownPrefix);
    this.ownPrefix = ownPrefix;
  }

  override name(kind: 'lock' | 'record', key: string): string {
    return kind === 'lock' ? this.namePrefix + key : super.name(kind, key);
  }

  override key(kind: 'lock' | 'record', name: string): string | undefined {
    if (kind === 'record') return super.key(kind, name);
    if (!name.startsWith(this.namePrefix) || name.startsWith(this.ownPrefix)) return undefined;
    try {
      return checkKey(name.slice(this.namePrefix.length));
    } catch {
      // Java's names have no limits, but no call of ours can be about this one.
      return undefined;
    }
  }

  override pattern(kind: 'lock' | 'record', keyPrefix: string): string {
    return kind === 'lock' ? `${escapeGlob(this.namePrefix + keyPrefix)}*` : super.pattern(kind, keyPrefix);
  }

  /** Where our own state of the lock with this name is kept: in the same Cluster slot. */
  stateName(name: string): string {
    const tag = hashTagOf(name) ?? '';
    return `${this.ownPrefix}state:{${tag}}${tag === name ? '' : name}`;
  }

  /** Redisson puts a name in braces unless it has one, so a channel can stand for two locks. */
  keysOfChannel(channel: string): string[] {
    const text = channel.slice(CHANNEL_START.length);
    return [text, text.slice(1, -1)].flatMap((name) => this.key('lock', name) ?? []);
  }
}

/** The text that, put in braces, picks the Cluster slot of `name`. With a stray `}` there is none. */
export function hashTagOf(name: string): string | undefined {
  return name.includes('}') ? /^[^{]*\{([^}]+)\}/.exec(name)?.[1] : name;
}
