import { LockKeyError } from '../../lib/errors.js';
import type { LockKey } from '../../lib/keys.js';
import { keyText } from './key-text.js';
import { compileListTemplate } from './list-template.js';
import { type Parameter, parametersOf } from './parameters.js';
import { follow, rootOf, textOf } from './placeholder-values.js';
import { parseTemplate, type Part } from './template-parser.js';

/** What a key function may give as a key. An object with `toHexString` is an id, such as an `ObjectId`. */
export type KeyValue = string | number | bigint | Date | Uint8Array | { toHexString(): string };

/* eslint-disable @typescript-eslint/no-explicit-any -- outside a decorator's place, the method is not known */
/** Gets the method's arguments and `this`, and gives the key or keys to lock. */
export type KeyFunction<Args extends unknown[] = any[], This = any> = (
  this: This,
  ...args: Args
) => KeyValue | readonly KeyValue[];

/** A template such as `'stock:<skuId>'`, several that are taken all or none, or a function. */
export type KeySpec<Args extends unknown[] = any[], This = any> =
  string | readonly string[] | KeyFunction<Args, This>;
/* eslint-enable @typescript-eslint/no-explicit-any */

export type KeyResolver = (instance: unknown, args: unknown[]) => LockKey;

/** Works out once, when the class is defined, how to build the keys of a method's calls. */
export function compileKey(spec: KeySpec, title: string, method: object): KeyResolver {
  if (typeof spec === 'function') return (instance, args) => checkResult(spec.apply(instance, args), title);
  const given: unknown[] = [spec].flat();
  if (given.length === 0 || !given.every((each) => typeof each === 'string')) {
    throw new LockKeyError(
      `${title}: the key must be a template such as 'stock:<id>', an array of them, or a function.`,
    );
  }
  let parameters: Map<string, Parameter> | undefined;
  const templates = given.map((each) =>
    parseTemplate(each, title, () => (parameters ??= parametersOf(method))),
  );

  const [only] = templates;
  if (
    only &&
    templates.length === 1 &&
    only.every((part) => typeof part === 'string' || part.legs.length === 1)
  ) {
    const parts = only.filter((part) => part !== '');
    return (instance, args) => render(parts, title, instance, args);
  }
  const builders = templates.map((parts) => compileListTemplate(parts, title));
  return (instance, args) => {
    const keys = new Set<string>();
    for (const build of builders) for (const key of build(instance, args)) keys.add(key);
    return [...keys];
  };
}

/** Names a lock in events and metrics, without any value from a call. */
export function nameOfKey(spec: KeySpec, title: string): string {
  return (typeof spec === 'function' ? title : [spec].flat().join(',')).slice(0, 200);
}

function checkResult(result: unknown, title: string): LockKey {
  const check = (value: unknown): string => {
    // A boolean comes from a slip such as `user && user.id`, and would be one lock for many calls.
    const text = typeof value === 'boolean' ? undefined : keyText(value);
    if (text !== undefined) return text;
    throw new LockKeyError(
      `${title}: the key function must return a non-empty string, a finite number, an id object or an array of them, and cannot be async.`,
    );
  };
  return Array.isArray(result) ? result.map(check) : check(result);
}

function render(parts: readonly Part[], title: string, instance: unknown, args: unknown[]): string {
  let key = '';
  for (const part of parts) {
    key +=
      typeof part === 'string'
        ? part
        : textOf(follow(rootOf(part, instance, args), part.legs[0]), part, title);
  }
  return key;
}
