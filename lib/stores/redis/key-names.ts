const UNSAFE = /[%{}]/;
const escape = (key: string): string =>
  UNSAFE.test(key) ? key.replace(/[%{}]/g, (character) => encodeURIComponent(character)) : key;
const unescape = (text: string): string => text.replace(/%(25|7B|7D)/g, (code) => decodeURIComponent(code));

/**
 * Names Redis keys and channels. A key goes in braces with its own braces escaped, so all of it picks the
 * Cluster slot, and no key under one prefix can be mistaken for a key under another.
 */
export class KeyNames {
  /** A client's channel is this followed by its id. */
  readonly channelPrefix: string;
  private readonly starts: Record<'lock' | 'record', string>;

  constructor(prefix: string) {
    this.channelPrefix = `${prefix}client:`;
    this.starts = { lock: `${prefix}{`, record: `${prefix}{%record:` };
  }

  name(kind: 'lock' | 'record', key: string): string {
    return `${this.starts[kind]}${escape(key)}}`;
  }

  /** The key behind a Redis key, or nothing if that is of another kind. */
  key(kind: 'lock' | 'record', name: string): string | undefined {
    const key = unescape(name.slice(this.starts[kind].length, -1));
    return this.name(kind, key) === name ? key : undefined;
  }

  /** A pattern for SCAN. */
  pattern(kind: 'lock' | 'record', keyPrefix: string): string {
    return `${(this.starts[kind] + escape(keyPrefix)).replace(/[\\*?[\]]/g, '\\$&')}*`;
  }
}
