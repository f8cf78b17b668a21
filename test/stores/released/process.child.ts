// One process of a rolling deploy: the released build if it is given that folder, or else the current source.
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { sleep } from '../../support/wait.js';

const { folder, entry, className, args, prefix } = JSON.parse(process.argv[2]);

function load(path: string) {
  if (!folder) return module.require(`nestjs-distributed-lock/${path}`);
  return module.require(
    join(folder, module.require(join(folder, 'package.json')).exports[`./${path}`].require),
  );
}

const store = new (load(entry)[className])(...args);
const engine = new (load('core').LockEngine)({ store, prefix, wait: '40s' });
const locks = new Map();

/** Reads, waits and writes, which loses updates without the lock. */
async function update(file: string, token: number) {
  const [count, lastToken] = (await readFile(file, 'utf8')).trim().split(' ').map(Number);
  if (token <= lastToken) throw new Error(`The token ${token} came after ${lastToken}.`);
  await sleep(2);
  await writeFile(file, `${count + 1} ${token}`.padStart(30), { flag: 'r+' });
}

const updating = new Set<string>();
/** How many updates show that a process gets on. */
const GOAL = 15;

const commands = {
  async acquire(key, options) {
    locks.set(key, await engine.acquire(key, options));
    return locks.get(key).token;
  },
  release: (key) => locks.get(key).release(),
  handOff: (key) => locks.get(key).handOff({ ttl: '30s' }),
  resume: async (ticket) => (await engine.resume(ticket)).release(),
  isFree: async (key) => (await engine.tryAcquire(key))?.release().then(() => true) ?? false,
  waiting: async (key) => (await engine.registry.inspect(key))?.waiting ?? 0,
  async keepUpdating(key, file, options) {
    let updates = 0;
    updating.add(key);
    const caller = async () => {
      while (updating.has(key)) {
        await engine.withLock(key, ({ token }) => update(file, token), options);
        if (++updates === GOAL) process.send({ type: key });
      }
    };
    await Promise.all([caller(), caller()]);
    return updates;
  },
  stopUpdating: (key) => updating.delete(key),
  async advance(version, value) {
    const ignore = () => undefined;
    const listener = { wake: ignore, revoked: ignore, resumed: ignore, reset: ignore };
    const connection = store.connect({ prefix, client: `records${process.pid}`, listener });
    const operation = { type: 'advance', key: 'tick', version, value: JSON.stringify(value), ttl: 60_000 };
    await connection.ping();
    const reply = await new Promise<Error | { value: string }>((done) =>
      connection.execute([operation], (_, outcome) => done(outcome)),
    );
    await connection.close();
    if (reply instanceof Error) throw reply;
    return JSON.parse(reply.value);
  },
};

process.on('message', async ({ type, command, parameters }) => {
  try {
    process.send({ type, result: await commands[command](...parameters) });
  } catch (error) {
    process.send({ type, error: error.stack });
  }
});
