// A process takes no lock on a Redis that has only just started. So that each test does not wait for that, jest's own
// process keeps a few plain servers running. Each has a file named after its process id, port and time of start, and
// belongs to the one test that manages to delete that file.
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } = require('node:fs');
const { createServer } = require('node:net');
const { tmpdir } = require('node:os');
const { join } = require('node:path');

const SPARES = 16;

async function startSpare(folder, running) {
  const probe = createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const { port } = probe.address();
  await once(probe.close(), 'close');
  const directory = mkdtempSync(join(folder, 'data-'));
  const args = ['--port', port, '--bind', '127.0.0.1', '--dir', directory, '--save', ''];
  const child = spawn(process.env.REDIS_SERVER, args, { stdio: ['ignore', 'pipe', 'ignore'] });
  running.add(child.once('exit', () => running.delete(child)));
  child.unref();
  child.stdout.unref();
  await new Promise((resolve) => {
    child.once('exit', resolve).stdout.on('data', (text) => {
      if (!/Ready to accept connections/i.test(text)) return;
      resolve(writeFileSync(join(folder, 'free', `${Date.now()}-${child.pid}-${port}`), ''));
    });
  });
}

/** Keeps spares from when a test first asks for one. Gives the folder in which tests find them. */
exports.keepSpareServers = () => {
  const folder = mkdtempSync(join(tmpdir(), 'lock-spares-'));
  mkdirSync(join(folder, 'free'));
  const running = new Set();
  let starting = 0;
  setInterval(() => {
    if (!existsSync(join(folder, 'wanted'))) return;
    while (readdirSync(join(folder, 'free')).length + starting < SPARES) {
      starting++;
      void startSpare(folder, running).finally(() => starting--);
    }
  }, 100).unref();
  process.once('SIGTERM', () => process.exit(143));
  process.once('exit', () => {
    for (const child of running) child.kill('SIGKILL');
    rmSync(folder, { recursive: true, force: true });
  });
  return folder;
};
