import { types } from 'node:util';

/** The text of a value inside a key, or nothing if it has none that is the same in every process. */
export function keyText(value: unknown): string | undefined {
  switch (typeof value) {
    case 'string':
      return value === '' ? undefined : value;
    case 'number':
      return Number.isFinite(value) ? String(value) : undefined;
    case 'bigint':
    case 'boolean':
      return String(value);
    case 'object':
      return value === null || Array.isArray(value) ? undefined : objectText(value);
    default:
      return undefined;
  }
}

function objectText(value: object): string | undefined {
  // Their own toString() depends on the time zone, or loses bytes.
  if (types.isDate(value)) return Number.isNaN(value.getTime()) ? undefined : value.toISOString();
  if (types.isUint8Array(value)) return keyText(Buffer.from(value).toString('hex'));

  const { toString } = value as { toString?: unknown };
  const text: unknown = typeof toString === 'function' ? toString.call(value) : undefined;
  if (typeof text === 'object') return undefined;
  return typeof text === 'string' && /^\[object [\w ]+\]$/.test(text) ? undefined : keyText(text);
}

/** Says what is wrong with a value that has no text, without showing it, and how to mend that. */
export function describeUnfit(value: unknown): string {
  if (value === undefined) {
    return "undefined. Pass a value: a parameter's default is not visible to the lock, but a key function can supply one";
  }
  if (Array.isArray(value)) return 'an array. Put [] after it to lock each element';
  if (types.isDate(value)) return 'an invalid Date. Pass a valid one';
  if (typeof value === 'object' && value !== null) {
    return 'an object with no text of its own. Name one of its properties, or give it a toString()';
  }
  const found =
    value === ''
      ? 'an empty string'
      : value === null || typeof value === 'number'
        ? String(value)
        : `a ${typeof value}`;
  return `${found}. Pass a string, a finite number or an id object`;
}
