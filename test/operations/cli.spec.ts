import { hostname } from 'node:os';
import { writeRun } from '../../lib/jobs/job-records.js';
import { pausedJobs } from '../../lib/jobs/pauses.js';
import manifest from '../../package.json';
import { useRedis } from '../support/redis-server.js';
import { freePort } from '../support/server-process.js';
import { until } from '../support/wait.js';
import { rowsOf, useCli } from './cli.js';
import { useEngines } from './engines.js';

const redis = useRedis();
const cli = useCli();
const start = useEngines();
const env = () => ({ REDIS_URL: redis().url });
const run = (...args) => cli.run(args, env());
let engine;

beforeEach(async () => {
  await redis().client.flushall();
  engine = start({ redis: redis().url });
});

it('shows who holds a stuck lock and frees it, in two commands', async () => {
  const { token, signal } = await engine.acquire('order:42', { name: 'settle' });
  const waiter = start({ redis: redis().url }).withLock('order:42', () => 'entered', { wait: '25s' });
  await until(async () => (await engine.registry.inspect('order:42')).waiting === 1);

  const shown = await run('inspect', 'order:42');
  expect(shown).toMatchObject({ code: 0, stderr: '' });
  expect(rowsOf(shown.stdout)).toEqual([
    {
      KEY: 'order:42',
      MODE: 'exclusive',
      HOST: hostname(),
      PID: String(process.pid),
      METHOD: 'settle',
      TOKEN: String(token),
      SINCE: expect.stringMatching(/^\d{4}-.+Z$/),
      AGE: expect.stringMatching(/^\d+m?s$/),
      'LEASE LEFT': expect.stringMatching(/^\d+s$/),
      WAITING: '1',
    },
  ]);
  expect(await run('release', 'order:42', '--yes')).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('Released.'),
  });
  expect(await waiter).toBe('entered');
  await until(() => signal.aborted, 3000);
  expect(await run('inspect', 'order:42')).toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining('not held'),
  });
});

it('prints JSON, also when there is nothing to show', async () => {
  const json = async (...args) => {
    const { code, stdout } = await run(...args, '--json');
    return [code, JSON.parse(stdout)];
  };
  await engine.acquire(['a:1', 'a:2', 'b'], { mode: 'read' });
  const lock = { key: 'b', mode: 'read', waiting: 0, holders: [{ pid: process.pid }] };
  expect((await json('list', 'a:'))[1].map(({ key }) => key).sort()).toEqual(['a:1', 'a:2']);
  expect(await json('inspect', 'b')).toMatchObject([0, lock]);
  expect(await json('release', 'b', '-y')).toMatchObject([0, { released: true, lock }]);
  expect(await json('release', 'b', '-y')).toEqual([1, { released: false, lock: null }]);
  expect(await json('inspect', 'b')).toEqual([1, null]);
  expect(await json('list', '--prefix', 'other:')).toEqual([0, []]);
});

it('finds the locks of another prefix and database, at an address as people type it', async () => {
  await start({ redis: `${redis().url}/3`, prefix: 'shop:' }).acquire('-k');
  const address = ` 127.0.0.1:${redis().port}/3 `;
  expect((await run('--redis', address, 'inspect', '--prefix', 'shop:', '--', '-k')).code).toBe(0);
  expect(await run('list')).toEqual({
    code: 0,
    stdout: '',
    stderr: 'No locks are held under the prefix "lock:"\nFor a RedissonLockStore, add --redisson\n',
  });
});

it('says under which prefixes it did find locks', async () => {
  await start({ redis: redis().url, prefix: 'my shop:' }).acquire('k');
  await start({ redis: { url: redis().url, keyPrefix: 'app:' } }).acquire('k');
  await redis().client.set('cache:{k}', "the app's own");
  const advice = "Try --prefix app:lock: or --prefix 'my shop:'\n";
  expect(await run('inspect', 'k')).toMatchObject({
    code: 1,
    stderr: `That lock is not held under the prefix "lock:"\nThere are locks under other prefixes. ${advice}`,
  });
});

it('shows a lock that was handed off, and frees it', async () => {
  const ticket = await (await engine.acquire('export:1')).handOff({ ttl: '10 min' });
  expect(rowsOf((await run('list')).stdout)).toMatchObject([{ MODE: 'handed off', 'LEASE LEFT': '10m' }]);
  expect((await run('release', 'export:1', '--yes')).code).toBe(0);
  await expect(engine.resume(ticket)).rejects.toMatchObject({ code: 'LOCK_LOST' });
});

it('pauses and resumes a job, but not one whose name is misspelt', async () => {
  const job = {
    schedule: '0 2 * * *',
    tick: 1e12,
    replica: 'a:1',
    duration: 1,
    outcome: 'succeeded',
  } as const;
  await writeRun(engine.registry, { ...job, name: 'report', nextDue: 1e12 }, 60_000);
  expect(await run('pause', 'reprot')).toMatchObject({ code: 1, stderr: expect.stringContaining('--force') });
  expect((await run('pause', 'report')).code).toBe(0);
  expect((await run('pause', 'new', '--force')).code).toBe(0);
  expect((await pausedJobs(engine.registry)).sort()).toEqual(['new', 'report']);
  const { stdout, stderr } = await run('jobs');
  expect([rowsOf(stdout)[0]['NEXT DUE'], stderr]).toEqual(['paused', 'Paused, with no run on record: new\n']);

  const outcomes = await Promise.all(
    ['report', 'new', 'reprot'].map((name) => run('resume', name, '--json')),
  );
  const resumed = [0, { paused: false, changed: true }];
  expect(outcomes.map(({ code, stdout }) => [code, JSON.parse(stdout)])).toEqual([
    resumed,
    resumed,
    [1, null],
  ]);
  expect(await pausedJobs(engine.registry)).toEqual([]);
});

it('tells its version', async () => {
  expect(await cli.run(['--version'])).toEqual({ code: 0, stdout: `${manifest.version}\n`, stderr: '' });
});

it('says why a pattern or a Redis key finds nothing', async () => {
  await engine.acquire('order:42');
  const outcomes = await Promise.all([run('list', 'order:*'), run('list', 'lock:{order')]);
  expect(outcomes).toMatchObject([
    { stdout: '', stderr: expect.stringContaining('no wildcard') },
    { stdout: '', stderr: expect.stringContaining('without the prefix') },
  ]);
});

it('shows any key as visible text that a shell reads back exactly', async () => {
  const keys = [
    '\x1b[2J\x1b]0;title\x07',
    'two\r\nlines',
    'c1\x9b\x7f',
    'rtl\u202eevil',
    "it's \\x41",
    '$(exit 9) *',
    '订单:1',
  ];
  await engine.acquire(keys, { name: 'name\x1b[31m' });
  const [table, json] = await Promise.all([run('list'), run('list', '--json')]);
  expect((table.stdout + json.stdout).replaceAll('\n', '')).not.toMatch(/[\p{Cc}\p{Cf}]/u);
  expect(
    JSON.parse(json.stdout)
      .map(({ key }) => key)
      .sort(),
  ).toEqual([...keys].sort());
  const pasted = await cli.shell(
    `printf '%s\\0' ${rowsOf(table.stdout)
      .map(({ KEY }) => KEY)
      .join(' ')}`,
  );
  expect(pasted.stdout.split('\0').slice(0, -1).sort()).toEqual([...keys].sort());
});

describe('release', () => {
  async function answer(text, meanwhile = async () => undefined) {
    const terminal = cli.onTerminal('$BIN release k', env());
    await until(() => terminal.output.stdout.includes('[y/N]'));
    expect(terminal.output.stdout).toContain(String(process.pid));
    await meanwhile();
    terminal.child.stdin.write(text);
    return (await terminal.done).code;
  }

  it.each([
    [' Y\r', 0],
    ['no\r', 4],
    ['\r', 4],
    ['\x03', 4],
    ['\x04', 4],
  ])('answered with %j exits with %d', async (text, code) => {
    await engine.acquire('k');
    expect(await answer(text)).toBe(code);
    expect((await engine.registry.inspect('k')) === null).toBe(code === 0);
  });

  it('spares a holder that came after it asked', async () => {
    let lock = await engine.acquire('k');
    const replaceHolder = async () => {
      await lock.release();
      lock = await engine.acquire('k');
    };
    expect(await answer('y\r', replaceHolder)).toBe(1);
    await expect(lock.release()).resolves.toBeUndefined();
  });

  it('refuses without a terminal, whatever is piped in', async () => {
    await engine.acquire('k');
    expect(await cli.shell('$BIN release k <<< y', env())).toMatchObject({
      code: 4,
      stderr: expect.stringContaining('--yes'),
    });
    expect(await engine.registry.inspect('k')).not.toBeNull();
  });
});

it('shows the last run of each job, and which is overdue', async () => {
  const job = {
    schedule: '0 2 * * *',
    tick: 1e12,
    replica: 'web-1:7',
    duration: 1500,
    outcome: 'failed',
  } as const;
  await writeRun(engine.registry, { ...job, name: 'late', nextDue: Date.now() - 7_200_000 }, 60_000);
  await writeRun(engine.registry, { ...job, name: 'punctual', nextDue: 4e12 }, 60_000);
  const row = {
    SCHEDULE: '0 2 * * *',
    'LAST TICK': '2001-09-09T01:46:40Z',
    OUTCOME: 'failed',
    TOOK: '2s',
    REPLICA: 'web-1:7',
  };
  expect(rowsOf((await run('jobs')).stdout)).toEqual([
    { JOB: 'late', ...row, 'NEXT DUE': expect.stringContaining('(2h overdue)') },
    { JOB: 'punctual', ...row, 'NEXT DUE': '2096-10-02T07:06:40Z' },
  ]);
  expect(JSON.parse((await run('jobs', '--json')).stdout)).toMatchObject([job, job]);
});

it('has help that names the commands and exit codes', async () => {
  const { code, stdout } = await cli.run(['--help']);
  expect(code).toBe(0);
  for (const word of ['list', 'inspect', 'release', 'jobs', 'doctor', 'Exit codes'])
    expect(stdout).toContain(word);
  expect(await cli.run([])).toMatchObject({ code: 2, stderr: expect.stringContaining('Usage:') });
});

it('assumes no server', async () => {
  const refusal = { code: 2, stderr: expect.stringContaining('No server is named') };
  expect(await cli.run(['list'])).toMatchObject(refusal);
  expect(await run('list', '--redis', '')).toMatchObject(refusal);
});

it.each([
  ['list --redsi=redis://:hunter2@HOST', 'unknown option --redsi'],
  ['list -ahunter2', 'unknown option -a'],
  ['redis://:hunter2@HOST list', 'unknown command'],
  ['lst', 'Did you mean list'],
  ['jobs redis://:hunter2@HOST', 'too many arguments'],
  ['inspect', "missing required argument 'key'"],
  ['list --redis http://:hunter2@HOST', '--redis is not a Redis URL'],
  ['list --redis redis://:hunter2/@HOST', '--redis is not a Redis URL'],
  ['list --redis redis://:hunter2@HOST,HOST', 'Name several servers with --cluster'],
  ['list --table locks', '--table needs --postgres or --mysql'],
  ['list --postgres postgres://app:hunter2@HOST/db', 'needs the package pg'],
  ['list --redis redis://HOST#hunter2@HOST', 'percent-encoded'],
  ['list --redis redis://:hunter2@HOST --cluster HOST', 'not both'],
  ['list --name-prefix shop:', 'needs --redisson'],
  ['list --redisson --redlock HOST', '--redisson needs'],
  [`inspect ${'k'.repeat(1025)}`, 'at most 1024 bytes'],
])('refuses wrong usage %# and repeats no password', async (line, message) => {
  const { code, stdout, stderr } = await run(
    ...line.replaceAll('HOST', `127.0.0.1:${redis().port}`).split(' '),
  );
  expect({ code, stdout, stderr }).toEqual({ code: 2, stdout: '', stderr: expect.stringContaining(message) });
  expect(stderr).not.toContain('hunter2');
});

it('exits with 3 and the cause when Redis is away or refuses the password', async () => {
  await redis().client.acl('SETUSER', 'ops', 'on', '>p@ss/word', '+@all', '~*', '&*');
  const as = (user) => `redis://${user}@127.0.0.1:${redis().port}`;
  const away = `redis://:hunter2@127.0.0.1:${await freePort()}`;
  const cases = [
    ['list', away, 'ECONNREFUSED'],
    ['doctor', away, 'ECONNREFUSED'],
    ['jobs', as('ops:hunter2'), 'WRONGPASS'],
    ['doctor', as('ops:hunter2'), 'WRONGPASS'],
  ];
  await Promise.all(
    cases.map(async ([command, url, cause]) => {
      const { code, stdout, stderr } = await run(command, '--redis', url);
      expect([code, stdout + stderr]).toEqual([3, expect.stringContaining(cause)]);
      expect(stdout + stderr).not.toContain('hunter2');
    }),
  );
  expect((await run('list', '--redis', as('ops:p%40ss%2Fword'))).code).toBe(0);
  expect((await cli.run(['list'], { REDIS_URL: as('ops'), REDIS_PASSWORD: 'p@ss/word' })).code).toBe(0);
});

it('lists 100,000 locks in a heap smaller than their text, and stops quietly at a closed pipe', async () => {
  await engine.acquire('model', { lease: '5 min' });
  const value = await redis().client.get('lock:{model}');
  await redis().client.del('lock:{model}');
  const fill = `for i = 1, 100000 do redis.call('SET', 'lock:{' .. string.rep('k', 300) .. i .. '}', ARGV[1], 'EX', 300) end`;
  await redis().client.eval(fill, 0, value);

  const small = { ...env(), NODE_OPTIONS: '--max-old-space-size=40' };
  const { code, stdout, stderr } = await cli.run(['list', '--json'], small);
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(stdout.length).toBeGreaterThan(40 * 2 ** 20);
  const keys = JSON.parse(stdout).map(({ key }) => key);
  expect([keys.length, new Set(keys).size]).toEqual([100_000, 100_000]);

  const piped = await cli.shell('$BIN list | head -3', small);
  expect(piped).toMatchObject({ code: 0, stderr: '' });
  expect(rowsOf(piped.stdout)).toHaveLength(2);
}, 120_000);
