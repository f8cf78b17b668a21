import { LockKeyError } from '../../lib/errors.js';
import type { LockKey } from '../../lib/keys.js';
import { compileListTemplate } from './list-template.js';
import { type Parameter, parametersOf } from './parameters.js';
import { follow, rootOf, textOf } from './placeholder-values.js';
import { parseTemplate, type Part } from './template-parser.js';

/** Gets the method's arguments and `this`, and gives the key or keys to lock. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- a decorator cannot know its method's arguments
export type KeyFunction = (this: any, ...args: any[]) => LockKey;

/** A template such as `'stock:<skuId>'`, several that are taken all or none, or a function. */
export type KeySpec = string | readonly string[] | KeyFunction;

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

function checkResult(key: unknown, title: string): LockKey {
  if ((typeof key === 'string' && key !== '') || Array.isArray(key)) return key as LockKey;
  throw new LockKeyError(
    `${title}: the key function must return a non-empty string or an array of them, and cannot be async.`,
  );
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
