import { type JobRecord, listJobs } from '../jobs/job-records.js';
import { visibleKey } from '../visible-text.js';
import { note, printAll, showDuration, showTime, type View } from './output.js';
import { EXIT, type Session } from './session.js';

/** A tick takes a moment to be claimed and recorded, and this machine's clock may differ from the replicas'. */
const GRACE = 10_000;

const RUNS: View<JobRecord> = {
  head: ['JOB', 'SCHEDULE', 'LAST TICK', 'OUTCOME', 'TOOK', 'REPLICA', 'NEXT DUE'],
  rows: ({ name, schedule, tick, outcome, duration, replica, nextDue }) => [
    [
      name,
      schedule,
      showTime(tick),
      outcome,
      duration === null ? '-' : showDuration(duration),
      replica,
      due(nextDue),
    ],
  ],
};

export async function jobs({ engine, json, prefix }: Session): Promise<number> {
  const count = await printAll(RUNS, await listJobs(engine.registry), json);
  if (count === 0 && !json) note(`No job has run under the prefix ${visibleKey(prefix)}`);
  return EXIT.done;
}

function due(time: number | null): string {
  if (time === null) return '-';
  const late = Date.now() - time;
  return showTime(time) + (late > GRACE ? ` (${showDuration(late)} overdue)` : '');
}
