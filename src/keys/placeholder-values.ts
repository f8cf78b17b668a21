import { LockKeyError } from '../../lib/errors.js';
import { describeUnfit, keyText } from './key-text.js';
import type { Placeholder } from './template-parser.js';

/** Where the path of a placeholder starts in one call. */
export function rootOf({ root }: Placeholder, instance: unknown, args: unknown[]): unknown {
  if (root === 'this') return instance;
  const value = follow(args, root.path);
  return root.restFrom === undefined ? value : (value as unknown[] | undefined)?.slice(root.restFrom);
}

export function follow(start: unknown, names: readonly string[]): unknown {
  let value = start;
  for (const name of names) value = (value as Record<string, unknown> | null | undefined)?.[name];
  return value;
}

export function textOf(value: unknown, part: Placeholder, title: string): string {
  return keyText(value) ?? refuse(title, part, `is ${describeUnfit(value)}`);
}

export function elementsOf(value: unknown, part: Placeholder, title: string): Iterable<unknown> {
  if (typeof value !== 'object' || value === null || !(Symbol.iterator in value) || 'next' in value) {
    refuse(title, part, 'needs an array or a Set before its []');
  }
  return value as Iterable<unknown>;
}

function refuse(title: string, { text }: Placeholder, problem: string): never {
  throw new LockKeyError(`${title}: the lock key cannot be built, because ${text} ${problem}.`);
}
