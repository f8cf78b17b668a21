import { inspect } from 'node:util';
import { Cron, CronPattern } from 'croner';
import { LockUsageError, toError } from '../errors.js';
import { unquote } from '../settings/text.js';

/** The presets of `@nestjs/schedule` that croner lacks. */
const PRESETS = new Map([
  ['@secondly', '* * * * * *'],
  ['@minutely', '* * * * *'],
  ['@weekdays', '0 0 * * 1-5'],
  ['@weekends', '0 0 * * 0,6'],
]);
/** `0/5` means "from 0 in steps of 5", as in Spring and Quartz. */
const SYNTAX = { sloppyRanges: true };
const EVERY_DAY = new CronPattern('* * * * *');

/** A cron expression, with no zone. It matches wall-clock times, written as if they were UTC. */
export class CronExpression {
  /** As it was written, with single spaces. */
  readonly text: string;
  /** What claims store. Replicas compare it, so it must stay as it is for each expression. */
  readonly pattern: string;
  /** The minutes of an hour that it matches. */
  readonly minutes: number[];
  /** Whether it sets a pace, as `0 * * * *` does, and not times of day. */
  readonly repeats: boolean;
  private readonly matcher: Cron;

  constructor(expression: unknown) {
    if (typeof expression !== 'string') {
      throw new LockUsageError(
        `the cron expression is ${inspect(expression)}. Give one such as '0 2 * * *'.`,
      );
    }
    const written = unquote(expression).split(/\s+/);
    // Spring's "no particular day".
    const fields = written.map((field) => (field === '?' ? '*' : field));
    this.text = written.join(' ');
    this.pattern = fields.join(' ');
    try {
      refuseOtherDialects(written);
      const source = PRESETS.get(this.pattern.toLowerCase()) ?? forCroner(fields);
      const { minute, hour, day, dayOfWeek } = new CronPattern(source, undefined, SYNTAX);
      // Two restricted day fields mean "either". One that allows every day, such as `1/1`, restricts nothing.
      const domAndDow = day.every(Boolean) || dayOfWeek.every((weeks, i) => weeks === EVERY_DAY.dayOfWeek[i]);
      this.matcher = new Cron(source, { ...SYNTAX, domAndDow, utcOffset: 0 });
      this.minutes = [...minute.keys()].filter((each) => minute[each]);
      this.repeats = hour.every(Boolean) || /[*/]/.test(fields[fields.length > 5 ? 1 : 0] as string);
      // From the epoch, so that a year which has passed does not stop the boot of an app that has not changed.
      if (this.after(0) === undefined) throw new Error('no date matches it');
    } catch (error) {
      const cause = toError(error).message.replace(/^CronPattern: |\.$/g, '');
      throw new LockUsageError(
        `${inspect(expression)} is not a cron expression that can run: ${cause}. ` +
          "It takes five fields, as in '0 2 * * *', six with seconds first, or seven with the year last.",
      );
    }
  }

  /** The first matching time later than `wall`. */
  after(wall: number): number | undefined {
    return this.matcher.nextRun(new Date(wall))?.getTime();
  }
}

/** These would be misread, or refused with a message that hides the cause. */
function refuseOtherDialects(fields: string[]): void {
  // AWS has no seconds, and always has a `?` for one of the days. Here that would be the hour or the month.
  if (
    /^(cron|rate)\(/i.test(fields[0] as string) ||
    (fields.length === 6 && [fields[2], fields[4]].includes('?'))
  ) {
    throw new Error(
      'it is written for AWS, but here seconds come first. Keep its first five fields, with weekdays as names',
    );
  }
  if (fields.some((field) => /^L-\d/i.test(field))) {
    throw new Error(
      'days before the last, such as L-3, are not supported. Run it daily, and check the date in the job',
    );
  }
  if (fields.length === 7 && /(^|[,-])\d/.test(fields[5] as string)) {
    throw new Error(
      'Quartz counts weekdays from Sunday as 1, and cron from Monday. Use names, such as MON-FRI',
    );
  }
}

/** Weekdays in steps run up to Sunday as 7, as `@Cron` reads them. Croner would stop at Saturday. */
function forCroner(fields: string[]): string {
  const weekday = fields.length > 5 ? 5 : 4;
  return fields
    .map((field, i) => (i === weekday ? field.replace(/(^|,)(\w+)\//g, '$1$2-7/') : field))
    .join(' ');
}
