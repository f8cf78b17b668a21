import { CronExpression } from '@nestjs/schedule';
import { CronTime } from 'cron';
import fc from 'fast-check';
import { DateTime } from 'luxon';
import { CronTimetables } from '../../lib/jobs/cron-timetable.js';
import { latestTick, type Timetable } from '../../lib/jobs/timetable.js';
import { iso } from './apps.js';

const MINUTE = 60_000;
const DAY = 86_400_000;
const read = (expression: string, timeZone = 'UTC') => new CronTimetables().get(expression, { timeZone });

function ticks(timetable: Timetable, after: number, until: number) {
  const found = [];
  for (let tick = timetable.next(after); tick.at <= until; tick = timetable.next(tick.at)) found.push(tick);
  return found;
}

const CHANGES = [
  ['America/New_York', '2026-03-08T07:00Z'],
  ['America/New_York', '2026-11-01T06:00Z'],
  ['Europe/Dublin', '2026-03-29T01:00Z'],
  ['Europe/Dublin', '2026-10-25T01:00Z'],
  // At midnight.
  ['America/Santiago', '2026-04-05T03:00Z'],
  ['America/Santiago', '2026-09-06T04:00Z'],
  // By half an hour, and by two hours.
  ['Australia/Lord_Howe', '2026-04-04T15:00Z'],
  ['Australia/Lord_Howe', '2026-10-03T15:30Z'],
  ['Antarctica/Troll', '2026-03-29T01:00Z'],
  ['Antarctica/Troll', '2026-10-25T01:00Z'],
].map(([zone, at]) => [zone, Date.parse(at)] as const);

describe.each(CHANGES)('in %s around the change of the clocks at %d', (zone, change) => {
  const offsetAt = (time: number) => DateTime.fromMillis(time, { zone }).offset * MINUTE;

  it('a daily job is due when the wall clock first reaches its time, from whichever moment it is asked', () => {
    expect(offsetAt(change)).not.toBe(offsetAt(change - 1));
    const moments = Array.from({ length: 4 * 96 }, (_, i) => change - 2 * DAY + i * 15 * MINUTE);
    const walls = moments.map((moment) => moment + offsetAt(moment));
    fc.assert(
      fc.property(
        fc.constantFrom(23, 0, 1, 2, 3),
        fc.constantFrom(0, 15, 30, 45),
        fc.integer({ min: -180 * MINUTE, max: 180 * MINUTE }),
        (hour, minute, shift) => {
          const expected = [0, 1, 2, 3]
            .map((day) => (Math.floor(change / DAY) - 1 + day) * DAY + (hour * 60 + minute) * MINUTE)
            .map((wall) => ({ at: moments[walls.findIndex((each) => each >= wall)], version: wall }))
            .find(({ at }) => at > change + shift);
          expect(read(`${minute} ${hour} * * *`, zone).next(change + shift)).toEqual(expected);
        },
      ),
      { seed: 4, numRuns: 25 },
    );
  });

  it.each(['*/15 * * * *', '0,15,30,45 * * * *', '*/15 21-23,0-6 * * *'])(
    '%s keeps its pace',
    (expression) => {
      const due = ticks(read(expression, zone), change - 61 * MINUTE, change + 120 * MINUTE);
      const expected = Array.from({ length: 13 }, (_, i) => change + (i - 4) * 15 * MINUTE);
      expect(due).toEqual(expected.map((at) => ({ at, version: at })));
    },
  );
});

it('reads every CronExpression as cron does', () => {
  const from = new Date('2026-06-10T11:22:33Z');
  for (const expression of Object.values(CronExpression)) {
    const expected = new CronTime(expression).getNextDateFrom(from, 'Europe/Paris').toMillis();
    expect([expression, read(expression, 'Europe/Paris').next(+from).at]).toEqual([expression, expected]);
  }
});

it('counts an hourly tick as the same in zones half an hour apart, and does not shift finer ones', () => {
  const time = Date.parse('2026-06-10T11:22:33Z');
  const [delhi, london] = ['Asia/Kolkata', 'Europe/London'].map((zone) => read('0 * * * *', zone).next(time));
  expect([iso(delhi.at), iso(london.at)]).toEqual(['2026-06-10T11:30:00Z', '2026-06-10T12:00:00Z']);
  expect(delhi.version).toBe(london.version);
  expect(read('* * * * * *', 'Asia/Kolkata').next(time)).toEqual(read('* * * * * *').next(time));
});

it('finds the latest tick of a span, as walking through it does', () => {
  fc.assert(
    fc.property(
      fc.constantFrom('0 2 * * *', '0,1,2 9 * * 1-5', '0 */7 * * *', '0 0 1 * *'),
      fc.integer({ min: Date.parse('2026-10-15'), max: Date.parse('2026-11-05') }),
      fc.integer({ min: 0, max: 10 * DAY }),
      (expression, after, span) => {
        const timetable = read(expression, 'Europe/Paris');
        expect(latestTick(timetable, after, after + span)).toEqual(
          ticks(timetable, after, after + span).at(-1),
        );
      },
    ),
    { seed: 4, numRuns: 60 },
  );
});

it('finds the latest of a year of seconds in a few steps', () => {
  const timetable = read('* * * * * *');
  const next = jest.spyOn(timetable, 'next');
  expect(iso(latestTick(timetable, Date.parse('2025-01-01'), Date.parse('2026-01-01') + 500).at)).toBe(
    '2026-01-01T00:00:00Z',
  );
  expect(next.mock.calls.length).toBeLessThan(100);
});
