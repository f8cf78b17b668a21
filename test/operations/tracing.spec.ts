import { context, SpanStatusCode, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import { LockTracingModule } from 'nestjs-distributed-lock/opentelemetry';
import { FaultyStore } from '../../lib/testing/faulty-store.js';
import { MemoryLockStore } from 'nestjs-distributed-lock';
import { until } from '../support/wait.js';
import { useApps } from './app.js';

const exporter = new InMemorySpanExporter();
trace.setGlobalTracerProvider(
  new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }),
);
context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
const tracer = trace.getTracer('test');

const boot = useApps();
const traced = (tracing = {}, options = {}) =>
  boot(options, { imports: [LockTracingModule.forRoot(tracing)] });
const spans = (name) => exporter.getFinishedSpans().filter((span) => span.name === name);
const childrenOf = (parent) =>
  exporter
    .getFinishedSpans()
    .filter((span) => span.parentSpanContext?.spanId === parent.spanContext().spanId);
const names = (list) => list.map(({ name }) => name);

beforeEach(() => exporter.reset());

it("puts wait, hold and body in each caller's own trace, also after a local hand-over", async () => {
  const store = new FaultyStore(new MemoryLockStore());
  const { locks } = await traced({}, { store });
  const request = (_, index) =>
    tracer.startActiveSpan('request', async (span) => {
      await locks.withLock('secret', async () => tracer.startSpan(`body ${index}`).end(), { name: 'n' });
      tracer.startSpan('after').end();
      return span;
    });
  const requests = await Promise.all(Array.from({ length: 200 }, request));

  expect(store.sent.filter(({ type }) => type === 'release').length).toBeLessThan(200);
  requests.forEach((span, index) => {
    const children = childrenOf(span);
    expect(names(children)).toEqual(['lock.wait', 'lock.hold', 'after']);
    expect(names(childrenOf(children[1]))).toEqual([`body ${index}`]);
  });
  const facts = { 'lock.name': 'n', 'lock.mode': 'exclusive', 'lock.key_count': 1 };
  expect(spans('lock.wait')[0].attributes).toEqual({ ...facts, 'lock.outcome': 'acquired' });
  expect(spans('lock.hold')[0].attributes).toEqual({ ...facts, 'lock.token': expect.any(Number) });
});

it('nests the spans of a nested call, and records keys when asked', async () => {
  const { locks } = await traced({ recordKeys: true });
  await locks.withLock('a', () => locks.withLock(['b', 'a'], () => undefined));
  const [inner, outer] = spans('lock.hold');
  expect(childrenOf(outer)).toEqual([spans('lock.wait')[1], inner]);
  expect(inner.attributes['lock.keys']).toEqual(['a', 'b']);
});

it('marks a loss and a failure as errors, but not a busy lock', async () => {
  const { locks } = await traced({}, { longHold: 1 });
  const lock = await locks.acquire('k', { maxHold: 500 });
  expect(trace.getActiveSpan()).toBeUndefined();
  await locks.tryAcquire('k');
  await lock.run(() => locks.acquire('k', { reentrant: false })).catch(() => undefined);
  const { signal } = lock;
  await until(() => signal.aborted);
  await lock.release().catch(() => undefined);

  expect(spans('lock.wait').slice(1)).toMatchObject([
    { attributes: { 'lock.outcome': 'busy' }, status: { code: SpanStatusCode.UNSET } },
    {
      attributes: { 'lock.outcome': 'failed', 'error.type': 'LOCK_DEADLOCK' },
      status: { code: SpanStatusCode.ERROR },
    },
  ]);
  expect(spans('lock.hold')).toMatchObject([
    {
      status: { code: SpanStatusCode.ERROR },
      events: [{ name: 'lock.held_too_long' }, { name: 'lock.lost' }],
    },
  ]);
});

it('ends open spans when the app closes, and traces once if imported twice', async () => {
  const own = new InMemorySpanExporter();
  const tracerProvider = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(own)] });
  const imports = [1, 2].map(() => LockTracingModule.forRoot({ tracerProvider }));
  const { module, locks } = await boot({}, { imports });
  await locks.acquire('k');
  await module.close();
  expect(names(own.getFinishedSpans())).toEqual(['lock.wait', 'lock.hold']);
});

it('marks a duplicate, a hand-off and the hold that resumes it', async () => {
  const { locks } = await traced();
  for (let call = 0; call < 2; call++) await locks.runOnce('once', () => undefined, { onDuplicate: 'skip' });
  const lock = await locks.acquire('export');
  await (await locks.resume(await lock.handOff({ ttl: '1 min' }))).release();

  const flags = spans('lock.hold').map(({ attributes }) =>
    Object.keys(attributes).filter((name) => /duplicate|resumed/.test(name)),
  );
  expect(flags).toEqual([[], ['lock.duplicate'], [], ['lock.resumed']]);
  expect(spans('lock.hand_off')).toMatchObject([
    { attributes: { 'lock.token': lock.token, 'lock.ttl': 60_000 } },
  ]);
});
