import { join } from 'node:path';
import { Redis } from 'ioredis';
import { useChildren } from '../support/child.js';
import { useRedis } from '../support/redis-server.js';
import { freePort } from '../support/server-process.js';
import { until } from '../support/wait.js';

jest.setTimeout(90_000);
const redis = useRedis();
const start = useChildren();
const NO_REDIS = { REDIS_SERVER: join(__dirname, 'no-such-server') };

const startDemo = (env, execArgv = []) =>
  start(join(__dirname, '../../sample-app/demo/main.ts'), {}, { env: { REDIS_URL: '', ...env }, execArgv });

/** The replicas write to the demo's output, so `exited` also shows that they have ended. */
async function runDemo(env, execArgv?) {
  const demo = startDemo(env, execArgv);
  const code = await demo.exited;
  return { code, output: demo.output };
}

function expectAllRight({ code, output }) {
  expect(output).toMatch(/without the lock: sold \d+, oversold [1-9]/);
  expect(output).toMatch(/with @Locked: +sold 100, oversold 0, refused 200, stock says 0 left/);
  expect(output).toContain('declined: 402; retried twice at once: 201, 409; repeated: 409');
  expect(output).toContain('orders created: 1\n');
  expect(output).toMatch(/5 rebuilds, [1-9]\d* reads, 0 saw a half-built cache/);
  expect(output).toContain('100 done; a has 800 and b has 1200');
  expect(output).toMatch(/( +tick [\d:]{8} ran on replica-[123]\n){4,} +the job counted (\d+) of \2 orders/);
  expect(output).not.toMatch(/WRONG|ERROR|Warning/);
  expect(code).toBe(0);
}

it('runs on a Redis of its own, and stops it', async () => {
  const result = await runDemo({});
  expectAllRight(result);
  const [, url] = /Three replica processes share a Redis started for this demo, at (\S+)/.exec(result.output);
  const client = new Redis(url, { retryStrategy: () => null }).on('error', () => undefined);
  await expect(client.ping()).rejects.toThrow('Connection is closed');
});

it('runs on REDIS_URL with keys of its own, and leaves none', async () => {
  const { client, url } = redis();
  await client.mset('shop:data:stock:teapot', 'theirs', 'lock:{stock:teapot}', 'theirs');
  await client.acl(
    'SETUSER',
    'demo',
    'on',
    '>hunter2',
    '~shop-demo:*',
    '&shop-demo:*',
    '+@all',
    '-@dangerous',
  );
  const result = await runDemo({ ...NO_REDIS, REDIS_URL: url.replace('//', '//demo:hunter2@') });
  expectAllRight(result);
  expect(result.output).toContain('share the Redis at REDIS_URL');
  expect(result.output).not.toContain('hunter2');
  expect((await client.keys('*')).sort()).toEqual(['lock:{stock:teapot}', 'shop:data:stock:teapot']);
});

it('runs on the memory store when there is no Redis to be had, and says so', async () => {
  const result = await runDemo(NO_REDIS);
  expectAllRight(result);
  expect(result.output).toContain('three apps in this one process share the memory store');
});

it('finds the four lock scenarios wrong, and fails, once the locks are taken out', async () => {
  const { code, output } = await runDemo({}, ['--require', join(__dirname, 'without-locks.cjs')]);
  expect(output).toMatch(/with @Locked: +sold \d+, oversold [1-9].*\n +WRONG/);
  expect(output).toMatch(/orders created: 3\n +WRONG/);
  expect(output).toMatch(/ [1-9]\d* saw a half-built cache\n +WRONG/);
  expect(output).toMatch(/of 2000\n +WRONG/);
  expect(code).toBe(1);
});

it('fails with the cause when REDIS_URL does not answer', async () => {
  const { code, output } = await runDemo({ REDIS_URL: `redis://:hunter2@127.0.0.1:${await freePort()}` });
  expect(output).toMatch(/REDIS_URL cannot be used \(.*ECONNREFUSED/);
  expect(output).not.toContain('hunter2');
  expect(code).toBe(1);
});

it('stops its replicas and deletes its keys when interrupted', async () => {
  const demo = startDemo({ REDIS_URL: redis().url });
  const keys = () => redis().client.keys('shop-demo:*');
  await until(async () => (await keys()).length > 0, 60_000);
  demo.process.kill('SIGINT');
  expect(await demo.exited).toBe(1);
  expect(await keys()).toEqual([]);
});
