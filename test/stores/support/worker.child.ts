// A replica that takes one key over and over until it is told to stop. It may be the released version, or busy.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { blockEventLoop, sleep } from '../../support/wait.js';

const { entry, storeClass, address, prefix, file, released, blockFor } = JSON.parse(process.argv[2]);

function load(name: string) {
  if (!released) return module.require(`nestjs-distributed-lock/${name}`);
  const { exports } = module.require(join(released, 'package.json'));
  return module.require(join(released, exports[`./${name}`].require));
}

const engine = new (load('core').LockEngine)({ store: new (load(entry)[storeClass])(address), prefix });
let stopped = false;
process.once('message', () => (stopped = true));

/** Two holders at once would lose an update. */
async function addToken({ token }) {
  const before = readFileSync(file, 'utf8');
  await sleep(2);
  writeFileSync(file, `${before}${token}\n`);
}

function stayBusy() {
  blockEventLoop(blockFor);
  if (!stopped) setImmediate(stayBusy);
}

async function main() {
  await engine.withLock('warm-up', () => undefined, { wait: '40s' });
  if (blockFor) setImmediate(stayBusy);
  let calls = 0;
  while (!stopped) {
    await engine.withLock('k', blockFor ? () => undefined : addToken, { wait: '40s' });
    process.send({ type: 'called', calls: ++calls });
  }
  await engine.close();
  process.send({ type: 'stopped', calls }, () => process.disconnect());
}

void main();
