import { readdirSync, unlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { until } from './wait.js';

function send(pid: number, signal: NodeJS.Signals | 0) {
  try {
    return process.kill(pid, signal);
  } catch {
    return false;
  }
}

/** Takes the oldest of the servers that spare-servers.cjs keeps, if there is one. */
export function takeSpareServer() {
  const folder = process.env.SPARE_SERVERS;
  if (!folder) return undefined;
  writeFileSync(join(folder, 'wanted'), '');
  for (const name of readdirSync(join(folder, 'free')).sort()) {
    try {
      unlinkSync(join(folder, 'free', name));
    } catch {
      continue;
    }
    const [startedAt, pid, port] = name.split('-').map(Number);
    let stopped = false;
    const running = () => !stopped && send(pid, 0);
    const signal = (which: NodeJS.Signals) => running() && send(pid, which);
    const stop = async () => {
      signal('SIGKILL');
      await until(() => !running());
      stopped = true;
    };
    return { port, startedAt, running, signal, stop };
  }
  return undefined;
}
