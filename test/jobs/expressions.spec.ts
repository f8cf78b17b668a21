import { CronTimetables } from '../../lib/jobs/cron-timetable.js';
import { iso } from './apps.js';

/** A Wednesday. */
const FROM = Date.parse('2026-06-10T11:22:33Z');
const read = (expression: string, options: object = { timeZone: 'UTC' }) =>
  new CronTimetables().get(expression, options);

function nextTwo(expression: string, options?: object) {
  const timetable = read(expression, options);
  const first = timetable.next(FROM);
  return [first, timetable.next(first.at)].map(({ at }) => iso(at).slice(0, 16)).join(' ');
}

it.each([
  ['0 0 2 * * ?', '2026-06-11T02:00 2026-06-12T02:00'],
  ['0 0 2 ? * MON', '2026-06-15T02:00 2026-06-22T02:00'],
  ['0 0/5 * * * ?', '2026-06-10T11:25 2026-06-10T11:30'],
  ['  0\t2  * * * \n', '2026-06-11T02:00 2026-06-12T02:00'],
  ['"0 2 * * *"', '2026-06-11T02:00 2026-06-12T02:00'],
  ['0 0 29 feb *', '2028-02-29T00:00 2032-02-29T00:00'],
  ['0 20 L * *', '2026-06-30T20:00 2026-07-31T20:00'],
  ['0 0 0 LW 10 ?', '2026-10-30T00:00 2027-10-29T00:00'],
  ['0 0 0 15W 8,11 ?', '2026-08-14T00:00 2026-11-16T00:00'],
  ['0 0 0 15W * ?', '2026-06-15T00:00 2026-07-15T00:00'],
  ['0 0 9 ? * MON#1', '2026-07-06T09:00 2026-08-03T09:00'],
  ['0 0 9 ? 1/1 MON#1 *', '2026-07-06T09:00 2026-08-03T09:00'],
  ['0 0 9 * * 5L', '2026-06-26T09:00 2026-07-31T09:00'],
  ['0 0 9 ? * FRIL', '2026-06-26T09:00 2026-07-31T09:00'],
  ['0 0 12 1/1 * ? *', '2026-06-10T12:00 2026-06-11T12:00'],
  ['0 0 12 1/1 * MON', '2026-06-15T12:00 2026-06-22T12:00'],
  ['0 0 12 1 1 ? 2030-2031', '2030-01-01T12:00 2031-01-01T12:00'],
  ['0 5 * * SAT-SUN', '2026-06-13T05:00 2026-06-14T05:00'],
  // Either day field is enough.
  ['0 0 12 * MON', '2026-06-12T00:00 2026-06-15T00:00'],
  ['@Daily', '2026-06-11T00:00 2026-06-12T00:00'],
  ['@midnight', '2026-06-11T00:00 2026-06-12T00:00'],
  ['@annually', '2027-01-01T00:00 2028-01-01T00:00'],
  ['@weekends', '2026-06-13T00:00 2026-06-14T00:00'],
])('reads %j', (expression, expected) => {
  expect(nextTwo(expression)).toBe(expected);
});

it('has no tick left in a year that has passed', () => {
  expect(read('0 0 12 1 1 ? 2020').next(FROM)).toBeUndefined();
});

it.each([
  ['0/5 * * * ? *', /AWS.*seconds come first/],
  ['0 12 * * ? *', /AWS.*seconds come first/],
  ['0 18 ? * MON-FRI *', /AWS.*seconds come first/],
  ['0 8 1 * ? 2030', /AWS.*seconds come first/],
  ['cron(0 12 * * ? *)', /AWS.*seconds come first/],
  ['rate(5 minutes)', /AWS/],
  ['*/90 * * * *', /steps cannot be greater.*60/],
  ['0-59/90 * * * *', /steps cannot be greater.*60/],
  ['0 */36 * * *', /steps cannot be greater.*24/],
  ['0 0 */45 * *', /steps cannot be greater.*31/],
  ['0 0 12 ? * 2 *', /Quartz counts weekdays.*names/],
  ['0 0 12 ? * 6#3 2030', /Quartz counts weekdays.*names/],
  ['0 0 0 L-3 * ?', /days before the last.*not supported/],
  ['0 0 31 4 *', /no date matches/],
  ['@reboot', /not supported/],
  ['2030-01-01T00:00:00Z', /five fields/],
  ['0 2 * * * /usr/bin/backup', /five fields/],
])('refuses %j, and says why', (expression, message) => {
  expect(() => read(expression)).toThrow(message);
});

it.each([
  [{ timeZone: ' utc ' }, '12:00'],
  [{ timeZone: '"Asia/Kolkata"' }, '06:30'],
  [{ timeZone: 'GMT+7' }, '05:00'],
  [{ timeZone: 'UTC-03:30' }, '15:30'],
  [{ timeZone: '+08:00' }, '04:00'],
  [{ timeZone: '+0545' }, '06:15'],
  // The database's own names count the other way.
  [{ timeZone: 'Etc/GMT+7' }, '19:00'],
  [{ timeZone: 'CET' }, '10:00'],
  [{ utcOffset: 0 }, '12:00'],
  [{ utcOffset: ' -300 ' }, '17:00'],
])('noon in %j is %s in UTC', (options, time) => {
  expect(nextTwo('0 12 * * *', options).slice(11, 16)).toBe(time);
});

it.each([
  [{ utcOffset: 8 }, /counts minutes.*480/],
  [{ utcOffset: -5 }, /counts minutes/],
  [{ utcOffset: 5.5 }, /utcOffset is 5.5/],
  [{ timeZone: 'BST' }, /more than one meaning.*Europe\/London/],
  [{ timeZone: 'est' }, /more than one meaning/],
  [{ timeZone: 'CEST' }, /not a zone/],
  [{ timeZone: 'GMT+25' }, /not a zone/],
  [{ timeZone: 8 }, /not a zone/],
])('refuses %j, and says why', (options, message) => {
  expect(() => read('0 12 * * *', options)).toThrow(message);
});
