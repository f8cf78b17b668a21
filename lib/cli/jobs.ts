import { type JobRecord, listJobs } from '../jobs/job-records.js';
import { pausedJobs, pauseJob, resumeJob } from '../jobs/pauses.js';
import { visibleKey } from '../visible-text.js';
import { noteNothing } from './nothing-found.js';
import { note, printAll, printJson, showDuration, showTime, type View } from './output.js';
import { EXIT, type Session } from './session.js';

/** A tick takes a moment to be claimed and recorded, and this machine's clock may differ from the replicas'. */
const GRACE = 10_000;

const RUNS: View<JobRecord> = {
  head: ['JOB', 'SCHEDULE', 'LAST TICK', 'OUTCOME', 'TOOK', 'REPLICA', 'NEXT DUE'],
  rows: ({ name, schedule, tick, outcome, duration, replica, nextDue, paused }) => [
    [
      name,
      schedule,
      showTime(tick),
      outcome,
      duration === null ? '-' : showDuration(duration),
      replica,
      paused ? 'paused' : due(nextDue),
    ],
  ],
};

export async function jobs(session: Session): Promise<number> {
  const { engine, json } = session;
  const records = await listJobs(engine.registry);
  await printAll(RUNS, records, json);
  if (records.length === 0 && !json) await noteNothing(session, 'No job has run');
  const unlisted = (await pausedJobs(engine.registry)).filter(
    (name) => !records.some((job) => job.name === name),
  );
  if (unlisted.length > 0) note(`Paused, with no run on record: ${unlisted.map(visibleKey).join(', ')}`);
  return EXIT.done;
}

/** Refuses a name that no run has, unless `force`: a misspelt pause would leave the real job running. */
export async function pause(session: Session, name: string, force: boolean): Promise<number> {
  if (!force && !(await hasRun(session, name))) {
    return noteUnknown(session, '. See nest-locks jobs, or add --force for a job that has yet to run');
  }
  const changed = await pauseJob(session.engine.registry, name);
  if (session.json) await printJson({ paused: true, changed });
  note(
    changed
      ? 'Paused on every replica. A run that has started goes on to its end.'
      : 'It was paused already.',
  );
  return EXIT.done;
}

export async function resume(session: Session, name: string): Promise<number> {
  const changed = await resumeJob(session.engine.registry, name);
  if (!changed && !(await hasRun(session, name))) return noteUnknown(session, '. See nest-locks jobs');
  if (session.json) await printJson({ paused: false, changed });
  note(changed ? 'Resumed. It runs again from its next tick.' : 'It was not paused.');
  return EXIT.done;
}

async function hasRun({ engine }: Session, name: string): Promise<boolean> {
  return (await listJobs(engine.registry)).some((job) => job.name === name.trim());
}

async function noteUnknown(session: Session, hint: string): Promise<number> {
  if (session.json) await printJson(null);
  await noteNothing(session, 'No job of that name has run', hint);
  return EXIT.negative;
}

function due(time: number | null): string {
  if (time === null) return '-';
  const late = Date.now() - time;
  return showTime(time) + (late > GRACE ? ` (${showDuration(late)} overdue)` : '');
}
