import { LockUsageError } from '../../lib/errors.js';
import { ORIGINAL_METHOD } from '../constants.js';
import type { Method } from '../locked-method.js';

/** A method in the middle of being decorated. */
export interface DecoratedMethod {
  /** `Class.method`. */
  readonly title: string;
  /** The method with the decorators written below ours. */
  readonly inner: Method;
  /** The method as its author wrote it. */
  readonly original: Method;
  /** Its declared return type, if the compiler recorded it. */
  readonly returnType: { name: string; prototype?: object } | undefined;
}

export function describeMethod(
  target: object,
  key: string | symbol | undefined,
  descriptor?: PropertyDescriptor,
): DecoratedMethod {
  if (typeof key === 'object') {
    throw new LockUsageError(
      'Lock decorators need experimentalDecorators in tsconfig.json, as Nest itself does.',
    );
  }
  const isStatic = typeof target === 'function';
  const { name } = isStatic ? target : target.constructor;
  const title = key === undefined ? name : `${name}.${String(key)}`;
  const inner: unknown = descriptor?.value;
  if (isStatic || key === undefined || typeof inner !== 'function') {
    throw new LockUsageError(`${title} cannot be decorated: only an instance method can take a lock.`);
  }
  // While decorators run, the prototype still has the method without any wrapper.
  const own = (Object.getOwnPropertyDescriptor(target, key)?.value ?? inner) as Method;
  return {
    title,
    inner: inner as Method,
    original: (Reflect.getOwnMetadata(ORIGINAL_METHOD, own) as Method | undefined) ?? own,
    returnType: Reflect.getOwnMetadata('design:returntype', target, key) as DecoratedMethod['returnType'],
  };
}

/** Puts `wrapper` in the method's place, looking like the method to the decorators and explorers that read it. */
export function wrapMethod(
  descriptor: PropertyDescriptor,
  { inner, original }: DecoratedMethod,
  wrapper: Method,
): void {
  // Without its metadata, a @Get or @UseGuards written below ours would vanish.
  for (const key of Reflect.getOwnMetadataKeys(inner)) {
    Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, inner), wrapper);
  }
  Reflect.defineMetadata(ORIGINAL_METHOD, original, wrapper);
  // MikroORM's @Transactional refuses a method whose constructor is not AsyncFunction.
  Object.setPrototypeOf(wrapper, Object.getPrototypeOf(inner) as object);
  descriptor.value = Object.defineProperties(wrapper, {
    name: { value: inner.name },
    length: { value: inner.length },
  });
}
