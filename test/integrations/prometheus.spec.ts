import { execFileSync, spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { LockEngine } from 'nestjs-distributed-lock/core';
import { parse, stringify } from 'yaml';
import dashboard from '../../monitoring/dashboard.json';
import { findOrInstall } from '../stores/support/install.js';
import { Child } from '../support/child.js';
import { useRedis } from '../support/redis-server.js';
import { freePort, startProcess } from '../support/server-process.js';
import { sleep, until } from '../support/wait.js';

const [PROMETHEUS, PROMTOOL] = ['prometheus', 'promtool'].map((name) =>
  findOrInstall({ name, apt: ['prometheus'], conda: ['prometheus'] }),
);
const MONITORING = join(__dirname, '../../monitoring');
const read = (file) => parse(readFileSync(join(MONITORING, file), 'utf8'));
const { rules } = read('alerts.yml').groups[0];

/** What Grafana fills in, with every app and lock selected. */
const fillIn = (query) => query.replace(/\$(job|name)/g, '.*').replace(/\$__\w+/g, '1m');

it('has alert rules that pass their promtool tests, in which each of them fires', () => {
  const { status, stdout, stderr } = spawnSync(PROMTOOL, ['test', 'rules', 'alerts.test.yml'], {
    cwd: MONITORING,
  });
  expect([status, `${stdout}${stderr}`]).toEqual([0, expect.stringContaining('SUCCESS')]);
  const fired = read('alerts.test.yml')
    .tests.flatMap((test) => test.alert_rule_test)
    .filter((test) => test.exp_alerts.length > 0);
  expect(fired.map(({ alertname }) => alertname)).toEqual(rules.flatMap(({ alert }) => alert ?? []));
});

describe('a real Prometheus that scrapes the sample app under load', () => {
  const redis = useRedis();
  const folder = mkdtempSync(join(tmpdir(), 'lock-prometheus-'));
  let shop: Child, shopUrl, server, port, load;
  let loading = true;

  const send = async (method, path, body?) => {
    const headers = { 'content-type': 'application/json' };
    return (await fetch(shopUrl + path, { method, headers, body: body && JSON.stringify(body) })).text();
  };
  const api = async (path, parameters = {}) => {
    const reply = await (
      await fetch(`http://127.0.0.1:${port}/api/v1/${path}?${new URLSearchParams(parameters)}`)
    ).json();
    if (reply.status !== 'success') throw new Error(reply.error);
    return reply.data;
  };
  const values = async (query) =>
    (await api('query', { query })).result.map(({ value }) => Number(value[1])).filter(Number.isFinite);

  async function customer() {
    const items = [{ sku: 'tea', count: 1 }];
    while (loading) {
      await send('POST', '/stock/tea', { count: 2 });
      await Promise.all([
        send('POST', '/orders', { items }),
        send('POST', '/carts/1/checkout', { items, card: 'good' }),
        send('GET', '/catalog'),
      ]);
      await sleep(10);
    }
  }

  /** Has a request wait in vain for a key that somebody else holds. */
  async function findKeyBusy() {
    const rival = new LockEngine({ redis: redis().url, prefix: 'shop:lock:' });
    await rival.withLock('stock:rare', () => send('POST', '/stock/rare', { count: 1 }));
    await rival.close();
    await until(async () => (await values('sum(lock_calls_total{outcome="busy"}) > 0')).length > 0);
  }

  beforeAll(async () => {
    const env = { REDIS_URL: redis().url, PORT: '0', HOST: '127.0.0.1', NO_COLOR: '1' };
    shop = new Child(join(__dirname, '../../sample-app/main.ts'), {}, { env });
    [, shopUrl] = await until(() => /Listening on (\S+)/.exec(shop.output), 40_000);
    const config = {
      global: { scrape_interval: '1s', evaluation_interval: '1s' },
      rule_files: [join(MONITORING, 'alerts.yml')],
      scrape_configs: [{ job_name: 'shop', static_configs: [{ targets: [new URL(shopUrl).host] }] }],
    };
    writeFileSync(join(folder, 'prometheus.yml'), stringify(config));
    port = await freePort();
    server = await startProcess(
      PROMETHEUS,
      ['--config.file=prometheus.yml', '--storage.tsdb.path=data', `--web.listen-address=127.0.0.1:${port}`],
      /Server is ready/,
      { cwd: folder },
    );
    load = Promise.all(Array.from({ length: 4 }, customer));
    await findKeyBusy();
    await until(async () => (await values('count_over_time(lock_holders[1m]) > 2')).length > 0, 40_000);
  }, 120_000);

  afterAll(async () => {
    loading = false;
    await Promise.allSettled([load, server?.stop(), shop?.kill()]);
    rmSync(folder, { recursive: true, force: true });
  });

  it.each(dashboard.panels.flatMap(({ title, targets }) => targets.map(({ expr }) => [title, expr])))(
    'has data for the panel %s',
    async (_, query) => expect(await values(fillIn(query))).not.toEqual([]),
  );

  it("has values for the dashboard's variables", async () => {
    const choices = {};
    for (const { name, query } of dashboard.templating.list.filter(({ type }) => type === 'query')) {
      const [, selector, label] = /^label_values\((.+), (\w+)\)$/.exec(fillIn(query));
      choices[name] = await api(`label/${label}/values`, { 'match[]': selector });
    }
    expect(choices).toEqual({ job: ['shop'], name: expect.arrayContaining(['stock:<sku>']) });
    expect(choices['name'].join()).not.toContain('tea');
  });

  it('sees the load, and every series that the rules select', async () => {
    for (const outcome of ['acquired', 'busy'])
      expect(await values(`sum(rate(lock_calls_total{outcome="${outcome}"}[1m])) > 0`)).toHaveLength(1);
    expect(await values('sum(lock_job_runs_total{outcome="ok"}) > 0')).toHaveLength(1);
    for (const selector of rules.flatMap(({ expr }) => expr.match(/[\w:]*lock_[\w:]+(\{.*?\})?/g)))
      expect([selector, await values(selector)]).not.toEqual([selector, []]);
  });

  it("finds no fault in the metrics' format or names", async () => {
    const text = await send('GET', '/metrics');
    const input = `${text
      .split('\n')
      .filter((line) => /^(# \w+ )?lock_/.test(line))
      .join('\n')}\n`;
    expect(input).toContain('# TYPE lock_wait_seconds histogram');
    expect(execFileSync(PROMTOOL, ['check', 'metrics'], { input, encoding: 'utf8' })).toBe('');
  });

  it('raises no alert until Redis goes away', async () => {
    expect(await values('ALERTS{alertstate="firing"}')).toEqual([]);
    await redis().kill();
    await until(async () => (await values('ALERTS{alertname="LockStoreDown"}')).length > 0, 30_000);
  });
});
