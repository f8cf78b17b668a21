import { types } from 'node:util';

/** The members by which the values of date libraries and of BSON are known. */
interface KnownObject {
  toString?: unknown;
  /** Luxon. */
  toJSDate?: unknown;
  /** moment, Day.js and Firestore. */
  toDate?: unknown;
  /** Temporal. */
  epochMilliseconds?: unknown;
  _bsontype?: unknown;
}

interface BsonBinary {
  sub_type: number;
  toString(encoding: 'hex'): string;
}

const UUID_SUBTYPE = 4;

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

function objectText(value: KnownObject): string | undefined {
  // The toString() of a date depends on the time zone, and that of binary data loses bytes.
  const time = timeOf(value);
  if (time !== undefined) return new Date(time).toJSON() ?? undefined;
  if (types.isUint8Array(value)) return keyText(Buffer.from(value).toString('hex'));
  if (value._bsontype === 'Binary' && hasMethod(value, 'length')) return binaryText(value as BsonBinary);

  const text: unknown = typeof value.toString === 'function' ? value.toString.call(value) : undefined;
  if (typeof text === 'object') return undefined;
  return typeof text === 'string' && /^\[object [\w ]+\]$/.test(text) ? undefined : keyText(text);
}

/** The instant of a date value in milliseconds, `NaN` for an invalid one, and nothing for any other object. */
function timeOf(value: KnownObject): number | undefined {
  if (types.isDate(value)) return value.getTime();
  if (typeof value.epochMilliseconds === 'number' && hasMethod(value, 'equals'))
    return value.epochMilliseconds;
  const convert = value.toJSDate ?? value.toDate;
  // One that asks for a time zone belongs to a calendar date, which is no instant.
  const date: unknown = typeof convert === 'function' && convert.length === 0 && convert.call(value);
  return types.isDate(date) ? date.getTime() : undefined;
}

/** A UUID gets its usual text, so that it names the same lock as a `UUID` object or a string. */
function binaryText(value: BsonBinary): string | undefined {
  const hex = value.toString('hex');
  return value.sub_type === UUID_SUBTYPE
    ? hex.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12})$/, '$1-$2-$3-$4-$5')
    : keyText(hex);
}

/** An object from a request's JSON can have any property, but no method. */
function hasMethod(value: object, name: string): boolean {
  return typeof (value as Record<string, unknown>)[name] === 'function';
}

/** Says what is wrong with a value that has no text, without showing it, and how to mend that. */
export function describeUnfit(value: unknown): string {
  if (value === undefined) {
    return "undefined. Pass a value: a parameter's default is not visible to the lock, but a key function can supply one";
  }
  if (Array.isArray(value)) return 'an array. Put [] after it to lock each element';
  if (typeof value === 'object' && value !== null) {
    return timeOf(value) === undefined
      ? 'an object with no text of its own. Name one of its properties, or give it a toString()'
      : 'an invalid date. Pass a valid one';
  }
  const found =
    value === ''
      ? 'an empty string'
      : value === null || typeof value === 'number'
        ? String(value)
        : `a ${typeof value}`;
  return `${found}. Pass a string, a finite number or an id object`;
}
