import { Test } from '@nestjs/testing';
import { DistributedLockModule, LockService, MemoryLockStore } from 'nestjs-distributed-lock';

/** Gives a function that boots apps, which are closed after each test. Nest has one logger, so the last app gets the log. */
export function useApps() {
  const modules = [];
  afterEach(() => Promise.all(modules.splice(0).map((module) => module.close())));

  return async (options = {}, { imports = [], providers = [] } = {}) => {
    const store = 'redis' in options ? undefined : new MemoryLockStore();
    const log: { level: string; text: string; stack?: string }[] = [];
    const write = (level) => (text, stack, context) => {
      if ((context ?? stack) === 'DistributedLock')
        log.push({ level, text, ...(context && stack && { stack }) });
    };
    const module = await Test.createTestingModule({
      imports: [DistributedLockModule.forRoot({ store, shutdownTimeout: 0, ...options }), ...imports],
      providers,
    })
      .setLogger({ log: write('log'), warn: write('warn'), error: write('error') })
      .compile();
    modules.push(module);
    await module.init();
    const engine = module.get(Symbol.for('nestjs-distributed-lock:engine'));
    return { module, engine, log, locks: module.get(LockService) };
  };
}
