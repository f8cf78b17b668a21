import { type JobRecord, listJobs } from '../jobs/job-records.js';
import { note, printAll, showDuration, showTime, type View } from './output.js';
import { EXIT, lookedAt, type Session } from './session.js';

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

export async function jobs(session: Session): Promise<number> {
  const { engine, json } = session;
  const count = await printAll(RUNS, await listJobs(engine.registry), json);
  if (count === 0 && !json) note(`No job has run ${lookedAt(session)}`);
  return EXIT.done;
}

function due(time: number | null): string {
  if (time === null) return '-';
  const late = Date.now() - time;
  return showTime(time) + (late > GRACE ? ` (${showDuration(late)} overdue)` : '');
}
