import { Binary, ObjectId, UUID } from 'bson';
import dayjs from 'dayjs';
import moment from 'moment';
import { LockKeyError } from 'nestjs-distributed-lock';
import { compileKey } from '../../src/keys/key-resolver.js';

const method = (value) => value;
const keyOf = (value) => compileKey('<value>', 'Test.method', method)({}, [value]);
const INSTANT = '2030-01-02T03:04:05.006Z';

it('gives one instant one key, in any zone', () => {
  const values = [
    moment(INSTANT).utcOffset(9),
    moment(INSTANT).utcOffset(-5),
    dayjs(INSTANT),
    new Date(INSTANT),
  ];
  expect(values.map(keyOf)).toEqual(values.map(() => INSTANT));
});

it('refuses an invalid date', () => {
  for (const value of [moment.invalid(), dayjs('nonsense')]) expect(() => keyOf(value)).toThrow(LockKeyError);
});

it('keeps every byte of a Binary, and writes a UUID as usual', () => {
  const ids = ['ffffffff-ffff-4fff-bfff-fffffffffffe', 'ffffffff-ffff-4fff-bfff-ffffffffffff'];
  expect(ids.map((id) => keyOf(new UUID(id).toBinary()))).toEqual(ids);
  expect(ids.map((id) => keyOf(new UUID(id)))).toEqual(ids);
  expect(keyOf(new Binary(Buffer.from([0xff, 0xfe])))).toBe('fffe');
});

it('takes an ObjectId from a key function', () => {
  const id = new ObjectId();
  expect(compileKey(method, 'Test.method', method)({}, [id])).toBe(id.toHexString());
});
