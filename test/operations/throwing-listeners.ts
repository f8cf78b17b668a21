// In a process of its own, since what matters is that the process lives.
import { LockEngine, LockService, MemoryLockStore } from 'nestjs-distributed-lock';
import { filter, map, mergeWith, NEVER } from 'rxjs';

function fail(message = 'listener'): never {
  throw new Error(message);
}

async function main() {
  const engine = new LockEngine({ store: new MemoryLockStore() });
  const { events$ } = new LockService(engine);
  const report = { type: 'done', calls: 0, heard: 0, handled: '' };
  engine.events.subscribe(() => {
    throw Object.create(null);
  });
  events$.subscribe(() => fail());
  events$.subscribe(async () => fail());
  events$.subscribe({ complete: () => fail() });
  events$.pipe(filter(({ type }) => type === 'released')).subscribe(() => fail());
  events$.pipe(map(() => fail())).subscribe();
  events$.pipe(mergeWith(NEVER)).subscribe(() => fail());
  events$.pipe(map(() => fail('piped'))).subscribe({ error: ({ message }) => (report.handled = message) });
  events$.subscribe(() => report.heard++);

  await Promise.all(Array.from({ length: 50 }, () => engine.withLock('k', () => report.calls++)));
  await engine.close();
  process.send(report, () => process.disconnect());
}

void main();
