// Runs the examples whose files are its arguments, and prints as JSON how many exports of each kind it ran.
import 'reflect-metadata';
import { Socket } from 'node:net';
import { INJECTABLE_WATERMARK } from '@nestjs/common/constants.js';
import { Test } from '@nestjs/testing';
import { DistributedLockModule, LockService, RedisLockStore } from 'nestjs-distributed-lock';
import { DistributedLockTestingModule, LOCK_OPTIONS } from 'nestjs-distributed-lock/testing';

const redis = process.env.REDIS_URL;
const ran = { modules: 0, providers: 0, functions: 0 };

// The hosts that examples name are made up, and must never be looked up or dialled.
const { connect } = Socket.prototype;
Socket.prototype.connect = function (...args) {
  const [{ host, port }] = args.flat();
  if (`redis://${host}:${port}` === redis) return connect.apply(this, args);
  console.error("An example tried to connect to something other than the test's Redis.");
  process.exit(1);
};

/** Boots a module with its own lock options, but on the test's Redis. */
async function bootModule(module) {
  const imports = module.module ? [module] : (Reflect.getMetadata('imports', module) ?? []);
  const locks = imports.find((each) => each.module === DistributedLockModule);
  const options = locks?.providers.find(({ provide }) => provide === LOCK_OPTIONS).useValue;
  // Checks the source that is about to be replaced. A store connects only once an app uses it.
  if (options?.redis) new RedisLockStore(options.redis);
  const app = await Test.createTestingModule({
    imports: locks ? [module] : [module, DistributedLockModule.forRoot({ redis })],
  })
    .overrideProvider(LOCK_OPTIONS)
    .useValue({ ...options, store: undefined, redis })
    .compile();
  await app.init();
  await app.get(LockService).withLock('example', () => undefined);
  await app.close();
  ran.modules++;
}

async function bootProvider(provider) {
  const app = await Test.createTestingModule({
    imports: [DistributedLockTestingModule],
    providers: [provider],
  })
    // For the app's own things, such as its database pool.
    .useMocker(() => ({}))
    // A job may start, and call a function that its example only declares.
    .setLogger({ log() {}, warn() {}, error() {} })
    .compile();
  await app.init();
  await app.close();
  ran.providers++;
}

async function runExport(value) {
  if (value?.module) return bootModule(value);
  if (typeof value !== 'function') return;
  if (Reflect.hasMetadata('imports', value)) return bootModule(value);
  if (Reflect.hasMetadata(INJECTABLE_WATERMARK, value)) return bootProvider(value);
  if (value.length > 0 || /^class\b/.test(value.toString())) return;
  const result = await value();
  ran.functions++;
  if (result?.module) await bootModule(result);
}

async function main() {
  for (const file of process.argv.slice(2)) {
    try {
      for (const value of Object.values(await import(file))) await runExport(value);
    } catch (error) {
      console.error(file, error);
      process.exit(1);
    }
  }
  console.log(JSON.stringify(ran));
}

void main();
