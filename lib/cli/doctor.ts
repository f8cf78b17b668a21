import { randomUUID } from 'node:crypto';
import type { Redis } from 'ioredis';
import { toError } from '../errors.js';
import type { RedisSource } from '../stores/redis/source.js';
import { visitPrimaries } from '../stores/redis/visit-primaries.js';
import { examine, rights, type Verdict } from './checks.js';
import { printAll, type View } from './output.js';
import { EXIT, type Session } from './session.js';

interface Finding extends Verdict {
  server: string;
  check: string;
}

const FINDINGS: View<Finding> = {
  head: ['SERVER', 'CHECK', 'STATUS', 'DETAIL'],
  rows: ({ server, check, status, detail }) => [[server, check, status, detail]],
};

export async function doctor(session: Session): Promise<number> {
  const { target } = session;
  const findings = (await Promise.all(target.sources.map((source) => visit(source, session)))).flat();
  const reached = target.sources.length === 0 || findings.some(({ check }) => check !== 'connection');
  if (reached) findings.push({ server: '-', check: 'lock', ...(await tryLock(session)) });
  await printAll(FINDINGS, findings, session.json);
  if (!reached) return EXIT.unavailable;
  return findings.some(({ status }) => status === 'fail') ? EXIT.negative : EXIT.done;
}

async function visit(source: RedisSource, { prefix, redisson }: Session): Promise<Finding[]> {
  const outcomes = await visitPrimaries(source, async (client) => {
    const server = addressOf(client);
    const verdicts = await examine(client, !redisson);
    // Redisson's locks have names that only the app knows, so only the trial lock tests its rights.
    if (!redisson) verdicts.acl = await rights(client, prefix);
    return Object.entries(verdicts).map(([check, verdict]): Finding => ({ server, check, ...verdict }));
  });
  return outcomes.flatMap((outcome) =>
    outcome.status === 'fulfilled'
      ? outcome.value
      : { server: '-', check: 'connection', status: 'fail', detail: toError(outcome.reason).message },
  );
}

function addressOf({ options: { path, host, port } }: Redis): string {
  return path ?? `${host}:${port}`;
}

/** Finds what settings do not show. The lease is short, in case the release does not get through. */
async function tryLock({ engine }: Session): Promise<Verdict> {
  try {
    await engine.withLock(`nest-locks-doctor:${randomUUID()}`, () => undefined, {
      lease: '5s',
      wait: '1s',
      name: 'doctor',
    });
    return { status: 'ok', detail: 'a lock was taken and released' };
  } catch (error) {
    return { status: 'fail', detail: toError(error).message };
  }
}
