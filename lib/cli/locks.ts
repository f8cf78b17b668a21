import { createInterface } from 'node:readline';
import type { LockInfo } from '../lock.js';
import { visibleKey } from '../visible-text.js';
import { noteNothing } from './nothing-found.js';
import { note, print, printAll, printJson, showDuration, showTime, tableOf, type View } from './output.js';
import { EXIT, type Session } from './session.js';

const HOLDERS: View<LockInfo> = {
  head: ['KEY', 'MODE', 'HOST', 'PID', 'METHOD', 'TOKEN', 'SINCE', 'AGE', 'LEASE LEFT', 'WAITING'],
  rows: ({ key, mode, holders, waiting }) =>
    holders.map(({ host, pid, method, token, age, remaining, handedOff }) => [
      ...[visibleKey(key), handedOff ? 'handed off' : mode, host, pid, method, token],
      ...[showTime(Date.now() - age), showDuration(age), showDuration(remaining), waiting],
    ]),
};

export async function list(session: Session, start?: string): Promise<number> {
  const { engine, json } = session;
  const count = await printAll(HOLDERS, engine.registry.list(start), json);
  if (count === 0 && !json) {
    await noteNothing(session, `No ${start ? 'such ' : ''}locks are held`, hintFor(session, start ?? ''));
  }
  return EXIT.done;
}

export async function inspect(session: Session, key: string): Promise<number> {
  const info = await session.engine.registry.inspect(key);
  if (session.json) await printJson(info);
  else if (info) await print(tableOf(HOLDERS, [info]));
  else await noteFree(session, key);
  return info ? EXIT.done : EXIT.negative;
}

export async function release(session: Session, key: string, confirmed: boolean): Promise<number> {
  const info = await session.engine.registry.inspect(key);
  if (!info) await noteFree(session, key);
  const code = info ? await takeAway(session, info, confirmed) : EXIT.negative;
  if (session.json) await printJson({ released: code === EXIT.done, lock: info });
  return code;
}

async function takeAway({ engine, json }: Session, info: LockInfo, confirmed: boolean): Promise<number> {
  // With the question, which is seen even if the output goes to a file.
  if (!json || !confirmed) process.stderr.write(tableOf(HOLDERS, [info]));
  if (!confirmed && !(await confirm())) return EXIT.unconfirmed;
  const shown = info.holders.map(({ id }) => id);
  const released = await engine.registry.forceRelease(info.key, shown);
  note(released ? 'Released.' : 'Nothing was released: the holders shown have let go by themselves.');
  return released ? EXIT.done : EXIT.negative;
}

async function confirm(): Promise<boolean> {
  if (!process.stdin.isTTY) {
    note('Nothing was released: there is no terminal to ask on. Add --yes to release without asking.');
    return false;
  }
  note(
    'A holder that is still alive is told, but its work goes on beside that of the next holder until it stops.',
  );
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  const answer = await new Promise<string>((resolve) => {
    // Ctrl-C and Ctrl-D close it.
    terminal.once('close', () => resolve('')).question('Release it? [y/N] ', resolve);
  });
  terminal.close();
  const yes = /^y(es)?$/i.test(answer.trim());
  if (!yes) note('Nothing was released.');
  return yes;
}

function noteFree(session: Session, key: string): Promise<void> {
  return noteNothing(session, 'That lock is not held', hintFor(session, key));
}

/** What people who are used to redis-cli type. */
function hintFor({ prefix }: Session, typed: string): string {
  if (typed.includes('*')) return '. A * is no wildcard: list takes the text that the keys start with';
  return typed.startsWith(prefix) ? '. Give the key as list shows it, without the prefix' : '';
}
