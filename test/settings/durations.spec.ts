import fc from 'fast-check';
import { parseDuration } from '../../lib/duration.js';

it.each([
  [5000, 5000],
  [0.2, 1],
  ['5000', 5000],
  [' 30s\n', 30_000],
  ['30 Seconds', 30_000],
  ['1.5 min', 90_000],
  ['.5h', 1_800_000],
  ['"30s"', 30_000],
  ["' 2 days '", 172_800_000],
  ['1m30s', 90_000],
  ['1h 30m 15s 250ms', 5_415_250],
  ['2 minutes 5 seconds', 125_000],
  ['PT30S', 30_000],
  ['pt1m30s', 90_000],
  ['PT0.5S', 500],
  ['"P1DT2H"', 93_600_000],
])('reads %j as %d ms', (typed, milliseconds) => {
  expect(parseDuration('lease', typed)).toBe(milliseconds);
});

it.each([
  ...['', '""', 'soon', 's', '30 secnds', 'about 30s', '30s or so', '1,5s', '1_000', '1m30', '1:30', '30s"'],
  ...['1m-30s', 'P', 'PT', 'PT30', 'P30S', 'PT30S junk', '${LEASE}', 'undefined', NaN, null, true, {}],
])('refuses %j and shows the forms', (typed) => {
  expect(() => parseDuration('lease', typed)).toThrow(/^lease is .*not a duration.*'1m30s' or 'PT30S'/);
});

it.each(['-5s', '-1m30s', 'PT-5S', '25d', 'P1M', 'Infinity'])('refuses %j as out of range', (typed) => {
  expect(() => parseDuration('lease', typed)).toThrow('must be from 0 ms to 24 days');
});

it('takes the limits of each option', () => {
  const max = 365 * 86_400_000;
  expect(parseDuration('remember', '90 days', { max })).toBe(90 * 86_400_000);
  expect(() => parseDuration('remember', '366 days', { max })).toThrow('to 365 days');
  expect(() => parseDuration('lease', 30, { min: 100 })).toThrow('A bare number counts milliseconds');
  expect(parseDuration('wait', '"infinity"', { infinite: true })).toBe(Infinity);
});

it('gives the same time for both notations', () => {
  const property = fc.property(fc.nat(99), fc.nat(99), fc.nat(99), (h, m, s) => {
    for (const typed of [`${h}h${m}m${s}s`, `PT${h}H${m}M${s}S`])
      expect(parseDuration('lease', typed)).toBe(((h * 60 + m) * 60 + s) * 1000);
  });
  fc.assert(property, { seed: 18 });
});
