import { inspect } from 'node:util';
import { LockUsageError } from '../errors.js';
import { parseCount, parseFlag } from '../option-checks.js';
import { unquote } from './text.js';

export type Settings = Record<string, unknown>;

/** Turns the value of one option or URL parameter into the client's own options. `label` names it in errors. */
export type Reader = (value: unknown, label: string) => Settings;

type Entries = readonly (readonly [name: string, value: unknown])[];

/**
 * The names that one store understands, as options and as URL parameters alike. Letter case, `-` and `_` do not
 * count. Any other name is refused, since it may ask for TLS, a database or a login.
 */
export class NamedSettings {
  private readonly readers: ReadonlyMap<string, Reader>;

  /** Each key of `readers` lists names, with spaces between. */
  constructor(
    private readonly owner: string,
    readers: Readonly<Record<string, Reader>>,
  ) {
    this.readers = new Map(
      Object.entries(readers).flatMap(([names, reader]) =>
        names.split(/\s+/).map((name): [string, Reader] => [simplify(name), reader]),
      ),
    );
  }

  readOptions(options: object): Settings {
    return this.combine(...Object.entries(options).map(([name, value]) => this.read(name, value)));
  }

  readParameters(parameters: Entries): Settings {
    try {
      return this.combine(...parameters.map(([name, value]) => this.read(name, value)));
    } catch (error) {
      const passwordAt = parameters.findIndex(([name]) => /pass|pwd/i.test(name));
      if (passwordAt < 0) throw error;
      // What follows a password may be the rest of it, so only a mistake before it can be named.
      for (const [name, value] of parameters.slice(0, passwordAt)) this.read(name, value);
      throw new LockUsageError(
        `${this.owner} cannot read its password parameter, or one that follows it. Put the password last to ` +
          'see which, or give it as the password option.',
      );
    }
  }

  /** Joins settings from several places, and refuses those that contradict each other. */
  combine(...parts: readonly Settings[]): Settings {
    const all: Settings = {};
    for (const [name, value] of parts.flatMap((part) => Object.entries(part))) {
      const earlier = all[name];
      if (earlier === undefined || earlier === value) all[name] = value;
      else if (isObject(earlier) && isObject(value)) all[name] = this.combine(earlier, value);
      else if (value !== undefined) {
        throw new LockUsageError(`${this.owner} is given two different values for ${name}. Keep one.`);
      }
    }
    return all;
  }

  private read(name: string, value: unknown): Settings {
    const reader = this.readers.get(simplify(name));
    // As an unset environment variable is.
    if (value === undefined || value === null || (reader && value === '')) return {};
    if (reader) return reader(value, `${this.owner}.${name}`);
    throw new LockUsageError(
      `${this.owner} has no option or URL parameter ${inspect(name)}. Remove it, or see docs/settings.md for ` +
        'the names.',
    );
  }
}

function simplify(name: string): string {
  return name.trim().toLowerCase().replace(/[-_]/g, '');
}

export function isObject(value: unknown): value is Settings {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !Buffer.isBuffer(value);
}

/** For what concerns the app's own queries, pool or timeouts. The store has connections of its own. */
export const notForLocks: Reader = () => ({});

/** Readers that hand each of `names`, with spaces between, to the client unchanged. */
export function unchanged(names: string): Record<string, Reader> {
  return Object.fromEntries(names.split(/\s+/).map((name) => [name, (value) => ({ [name]: value })]));
}

export function text(name: string): Reader {
  return (value, label) => ({ [name]: unquote(textOf(value, label)) || undefined });
}

/** Every character of a password counts. */
export function password(name: string): Reader {
  return (value, label) => ({ [name]: textOf(value, label) });
}

export function flag(name: string): Reader {
  return (value, label) => ({ [name]: parseFlag(label, value) });
}

export function count(name: string, min = 0, max = 2 ** 31): Reader {
  return (value, label) => ({ [name]: parseCount(label, value, min, max) });
}

export const port: Reader = count('port', 1, 65_535);

export const host: Reader = (value, label) => {
  const name = unquote(textOf(value, label)).replace(/^\[(.*)\]$/, '$1');
  const isSocket = name.startsWith('/');
  if (!isSocket && /[/@,\s]|^[^:]*:[^:]*$/.test(name)) {
    throw new LockUsageError(`${label} holds more than a host. Give the port as port, or all of it as url.`);
  }
  return { host: name || undefined };
};

export function callback(name: string): Reader {
  return (value, label) => {
    if (typeof value !== 'function') throw new LockUsageError(`${label} must be a function.`);
    return { [name]: value };
  };
}

/** A number is text too, since a reader of YAML makes one of a password such as 123456. */
export function textOf(value: unknown, label: string): string {
  if (typeof value === 'string' || typeof value === 'number') return String(value);
  throw new LockUsageError(`${label} must be text.`);
}
