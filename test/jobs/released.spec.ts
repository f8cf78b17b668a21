import { join } from 'node:path';
import { CronExpression } from '@nestjs/schedule';
import fc from 'fast-check';
import { CronTimetables } from '../../lib/jobs/cron-timetable.js';
import { buildReleased } from '../support/released.js';

// Replicas of both versions share claims, so they must agree on each tick's time, version, scale and pattern.

let ReleasedTimetables;
beforeAll(() => {
  ReleasedTimetables = jest.requireActual<never>(
    join(buildReleased(), 'dist/cjs/lib/jobs/cron-timetable.js'),
  )['CronTimetables'];
}, 300_000);

function ticksOf(Timetables, expression: string, zone: object, from: number) {
  const timetable = new Timetables().get(expression, zone);
  const ticks = [timetable.next(from)];
  while (ticks.length < 4) ticks.push(timetable.next(ticks.at(-1).at));
  const { text, pattern, scale } = timetable;
  return { text, pattern, scale, ticks };
}

function field(low: number, high: number, names: string[] = []) {
  const number = fc.integer({ min: low, max: high });
  const spell = (value: number, byName: boolean) => (byName && names[value - low]) || String(value);
  const single = fc.tuple(number, fc.boolean()).map(([value, byName]) => spell(value, byName));
  const range = fc
    .tuple(number, number, fc.boolean())
    .map(([a, b, byName]) => `${spell(Math.min(a, b), byName)}-${spell(Math.max(a, b), byName)}`);
  const base = fc.oneof(fc.constantFrom('*', `${low}-${high}`), single, range);
  // A step longer than its field is one of the misreadings that are refused.
  const step = fc.oneof(
    fc.integer({ min: 1, max: 3 }),
    fc.integer({ min: 1, max: names.length || high - low + 1 }),
  );
  const item = fc.oneof(
    single,
    base,
    fc.tuple(base, step).map((parts) => parts.join('/')),
  );
  return fc.oneof(
    fc.constant('*'),
    fc.array(item, { minLength: 1, maxLength: 3 }).map((items) => items.join(',')),
  );
}

const orAny = (values: fc.Arbitrary<string>) => fc.oneof(values, values, values, fc.constant('?'));
const expressions = fc
  .tuple(
    fc.option(field(0, 59), { freq: 2 }),
    field(0, 59),
    field(0, 23),
    orAny(field(1, 31)),
    field(1, 12, 'jan FEB Mar apr may jun JUL aug sep oct nov dec'.split(' ')),
    orAny(field(0, 7, 'sun MON Tue WED thu fri sat'.split(' '))),
  )
  .map((fields) => fields.filter(Boolean).join(' '));
const zones = fc.constantFrom(
  {},
  { utcOffset: 345 },
  { utcOffset: 0 },
  ...['UTC', 'UTC+8', 'America/New_York', 'Asia/Kolkata', 'Australia/Lord_Howe'].map((timeZone) => ({
    timeZone,
  })),
);
/** Within a day before a change of the clocks, or at any time of a year. */
const moments = fc.oneof(
  fc.integer({ min: Date.parse('2026-01-01'), max: Date.parse('2027-01-01') }),
  fc
    .tuple(fc.constantFrom('2026-03-08T07:00Z', '2026-11-01T06:00Z', '2026-10-03T15:30Z'), fc.nat(86_400_000))
    .map(([change, before]) => Date.parse(change) - before),
);

it('gives any expression the ticks that the released version gives it', () => {
  fc.assert(
    fc.property(expressions, zones, moments, (expression, zone, from) => {
      let expected;
      try {
        expected = ticksOf(ReleasedTimetables, expression, zone, from);
      } catch {
        fc.pre(false);
      }
      expect(ticksOf(CronTimetables, expression, zone, from)).toEqual(expected);
    }),
    { seed: 18, numRuns: 250 },
  );
});

it('gives the presets and each CronExpression the ticks that the released version gives them', () => {
  const presets = '@yearly @Monthly @weekly @daily @hourly @minutely @secondly @weekdays @WEEKENDS'.split(
    ' ',
  );
  for (const expression of [...presets, ...Object.values(CronExpression), '? ? * * * *', '0 12 * ? *']) {
    const input = [expression, { timeZone: 'Europe/Paris' }, Date.parse('2026-06-10T11:22:33Z')] as const;
    expect(ticksOf(CronTimetables, ...input)).toEqual(ticksOf(ReleasedTimetables, ...input));
  }
});
