import { COMMANDS } from '../../lib/cli/checks.js';
import { BATCH } from '../../lib/stores/redis/lua.generated.js';
import { useRedis } from '../support/redis-server.js';
import { until } from '../support/wait.js';
import { rowsOf, useCli } from './cli.js';

const redis = useRedis();
const cli = useCli();

async function doctor(url = redis().url) {
  const { code, stdout } = await cli.run(['doctor', '--redis', url]);
  return {
    code,
    ...Object.fromEntries(rowsOf(stdout).map(({ CHECK, STATUS, DETAIL }) => [CHECK, `${STATUS} ${DETAIL}`])),
  };
}

async function doctorWith(...rights) {
  await redis().client.acl('SETUSER', 'app', 'reset', 'on', '>secret', '+@all', ...rights);
  return doctor(redis().url.replace('//', '//app:secret@'));
}

const like = expect.stringMatching;
const configure = (settings) => redis().client.config('SET', ...Object.entries(settings).flat());

afterEach(() =>
  configure({ maxmemory: 0, 'maxmemory-policy': 'noeviction', appendonly: 'no', 'min-replicas-to-write': 0 }),
);

it('passes a plain server with its risks named, and leaves nothing behind', async () => {
  expect(await doctor()).toEqual({
    code: 0,
    version: like(/^ok \d+\./),
    latency: like(/median \d+\.\d ms/),
    eviction: 'ok noeviction',
    replicas: like(/^warn none/),
    persistence: like(/^warn no append-only file.*hand-offs.*appendfsync to always/),
    acl: like(/^ok/),
    lock: like(/^ok/),
  });
  // Far less than the trial's lease: a released key may stay for a millisecond or two.
  await until(async () => (await redis().client.keys('*')).length === 0, 500);
});

it('fails a server that can evict locks, and no other', async () => {
  await configure({ 'maxmemory-policy': 'allkeys-lru', appendonly: 'yes' });
  expect(await doctor()).toMatchObject({
    code: 0,
    eviction: like(/^warn allkeys-lru/),
    persistence: like(/^ok/),
  });
  await configure({ maxmemory: '100mb' });
  expect(await doctor()).toMatchObject({
    code: 1,
    eviction: like(/^fail .*allkeys-lru/),
    lock: like(/^fail/),
  });
  await configure({ 'maxmemory-policy': 'volatile-lru' });
  expect(await doctor()).toMatchObject({ code: 0, eviction: like(/^ok .*without a TTL/), lock: like(/^ok/) });
});

it('fails a server that refuses writes', async () => {
  await configure({ 'min-replicas-to-write': 1 });
  expect(await doctor()).toMatchObject({ code: 1, lock: like(/^fail .*NOREPLICAS/) });
});

it('names the rights that are missing, and what each costs', async () => {
  expect(await doctorWith('~lock:*', '&lock:*', '-@dangerous')).toMatchObject({
    code: 0,
    eviction: like(/^warn unknown/),
    acl: like(/^ok/),
  });
  expect(await doctorWith('~lock:*', '-scan')).toMatchObject({
    code: 0,
    acl: 'warn without PUBLISH, SUBSCRIBE, waiters have to poll; without SCAN, list and jobs do not work',
  });
  expect(await doctorWith('~lock:*', '-hset')).toMatchObject({
    code: 1,
    acl: 'fail denied under this prefix: HSET',
  });
  expect(await doctorWith('~other:*')).toMatchObject({
    code: 1,
    acl: like(/^fail .*GET/),
    lock: like(/^fail/),
  });
  expect(await doctorWith('~*', '-@scripting')).toMatchObject({
    code: 1,
    acl: like(/^fail scripts do not run/),
  });
});

it("checks every command of the store's script", () => {
  const used = [...BATCH.matchAll(/(?:call|write)[(,] ?'([A-Z]+)'/g)].map(([, name]) => name);
  const checked = [COMMANDS.needed, ...Object.values(COMMANDS.optional)].flat().map(([name]) => name);
  expect(used).toContain('SET');
  expect(used.filter((name) => !checked.includes(name))).toEqual([]);
});
