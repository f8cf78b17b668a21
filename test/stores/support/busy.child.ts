// A replica that makes one call while its event loop runs in long turns.
import { LockEngine } from 'nestjs-distributed-lock/core';
import { blockEventLoop } from '../../support/wait.js';

const { entry, storeClass, address, prefix, turn } = JSON.parse(process.argv[2]);
const store = new (module.require(`nestjs-distributed-lock/${entry}`)[storeClass])(address);
const engine = new LockEngine({ store, prefix });

async function main() {
  await engine.withLock('warm-up', () => undefined, { wait: '40s' });
  const events = [];
  engine.events.subscribe(({ type }) => events.push(type));
  const stayBusy = () => setImmediate(() => (blockEventLoop(turn), stayBusy()));
  stayBusy();
  await engine.withLock('k', () => undefined);
  process.send({ type: 'called', events });
}

void main();
