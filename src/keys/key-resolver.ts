import { LockKeyError } from '../../lib/errors.js';
import { type LockKey, MAX_KEYS, tooManyKeys } from '../../lib/keys.js';
import { describeUnfit, keyText } from './key-text.js';
import { type Parameter, parametersOf } from './parameters.js';
import { EACH, parseTemplate, type Placeholder } from './template-parser.js';

/** Gets the method's arguments and `this`, and gives the key or keys to lock. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any -- a decorator cannot know its method's arguments
export type KeyFunction = (this: any, ...args: any[]) => LockKey;

/** A template such as `'stock:<skuId>'`, several that are taken all or none, or a function. */
export type KeySpec = string | readonly string[] | KeyFunction;

export type KeyResolver = (instance: unknown, args: unknown[]) => LockKey;

type Part = string | Placeholder;
/** The element that each list, named by its path, currently stands for. */
type Elements = ReadonlyMap<string, unknown>;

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
    only.every((part) => typeof part === 'string' || !part.steps.includes(EACH))
  ) {
    const parts = only.filter((part) => part !== '');
    return (instance, args) => render(parts, title, instance, args);
  }
  return (instance, args) => {
    const keys = new Set<string>();
    for (const parts of templates) expand(parts, title, instance, args, new Map(), keys);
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

function render(
  parts: readonly Part[],
  title: string,
  instance: unknown,
  args: unknown[],
  elements?: Elements,
): string {
  let key = '';
  for (const part of parts) {
    if (typeof part === 'string') key += part;
    else {
      const value = read(part, part.steps.length, instance, args, elements);
      key += keyText(value) ?? refuse(title, part, `is ${describeUnfit(value)}`);
    }
  }
  return key;
}

/** Adds a key for each element of each list. Placeholders that go through the same list take the same element. */
function expand(
  parts: readonly Part[],
  title: string,
  instance: unknown,
  args: unknown[],
  elements: Map<string, unknown>,
  keys: Set<string>,
): void {
  for (const part of parts) {
    if (typeof part === 'string') continue;
    const depth = part.steps.findIndex((step, index) => step === EACH && !elements.has(pathOf(part, index)));
    if (depth < 0) continue;
    const list = read(part, depth, instance, args, elements);
    if (typeof list !== 'object' || list === null || !(Symbol.iterator in list) || 'next' in list) {
      refuse(title, part, 'needs an array or a Set before its []');
    }
    const path = pathOf(part, depth);
    for (const element of list as Iterable<unknown>)
      expand(parts, title, instance, args, elements.set(path, element), keys);
    elements.delete(path);
    return;
  }
  if (keys.add(render(parts, title, instance, args, elements)).size > MAX_KEYS) throw tooManyKeys();
}

/** The value that the first `depth` steps of a placeholder lead to. */
function read(
  part: Placeholder,
  depth: number,
  instance: unknown,
  args: unknown[],
  elements?: Elements,
): unknown {
  const { root, steps } = part;
  let value: unknown = instance;
  if (root !== 'this') {
    value = args;
    for (const step of root.path) value = property(value, step);
    if (root.restFrom !== undefined) value = (value as unknown[] | undefined)?.slice(root.restFrom);
  }
  for (let index = 1; index < depth; index++) {
    const step = steps[index] as string;
    value = step === EACH ? elements?.get(pathOf(part, index)) : property(value, step);
  }
  return value;
}

function property(value: unknown, name: string): unknown {
  return (value as Record<string, unknown> | null | undefined)?.[name];
}

function pathOf({ paths }: Placeholder, depth: number): string {
  return paths[depth] as string;
}

function refuse(title: string, { text }: Placeholder, problem: string): never {
  throw new LockKeyError(`${title}: the lock key cannot be built, because ${text} ${problem}.`);
}
