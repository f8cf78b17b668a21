import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { findOrInstall } from '../stores/support/install.js';
import { Child } from '../support/child.js';
import { freePort } from '../support/server-process.js';
import { Sentinels, Sharded } from '../support/topologies.js';
import { sleep, until } from '../support/wait.js';
import { callsOf, failureOf, queued, recovered, scenario } from './scene.js';

const manual = readFileSync(join(__dirname, '../../docs/redis.md'), 'utf8');
const DOCUMENTED_USER = /^ACL SETUSER (.*)$/m.exec(manual)[1].split(' ');
const LOGIN = { username: 'locks', password: 'password' };

const folder = mkdtempSync(join(tmpdir(), 'lock-tls-'));
const [cert, key] = ['cert.pem', 'key.pem'].map((name) => join(folder, name));
const request = 'req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1';
const openssl = findOrInstall({ name: 'openssl', apt: ['openssl'], conda: ['openssl'] });
execFileSync(openssl, [...request.split(' '), '-out', cert, '-keyout', key], { stdio: 'pipe' });
const tls = { ca: readFileSync(cert) };
afterAll(() => rmSync(folder, { recursive: true }));

const tlsSettings = (port) => [
  ['tls-cert-file', cert],
  ['tls-key-file', key],
  ['tls-auth-clients', 'no'],
  ['tls-port', String(port)],
];

/** Gives a server a TLS port and the documented user, and gives that port. */
async function secure({ client }) {
  const port = await freePort();
  await client.call('config', 'set', ...tlsSettings(port).flat());
  await client.acl('SETUSER', ...DOCUMENTED_USER);
  return port;
}

async function secureAll(nodes) {
  const natMap = {};
  for (const node of nodes)
    natMap[`127.0.0.1:${node.port}`] = { host: '127.0.0.1', port: await secure(node) };
  return natMap;
}

/** Takes a lock through each of its stored forms, and uses every operation. */
async function useEverything(scene, redis) {
  const [first, second] = [scene.engine(redis, { lease: 3000 }), scene.engine(redis)];
  const lock = await first.acquire('k');
  await new Promise((resolve) => first.events.subscribe(({ type }) => type === 'renewed' && resolve(type)));
  const next = second.acquire('k');
  await queued(first, 'k');
  await lock.release();
  await next;
  const listed = [];
  for await (const info of first.registry.list()) listed.push(info.key);
  expect(listed).toEqual(['k']);
  expect(await first.registry.forceRelease('k')).toBe(true);
  await first.withLock('solo', async () => undefined);
  expect(await first.registry.advanceRecord('r', 1, 'v', 1000)).toMatchObject({ version: 1 });
  await first.ping();
}

async function expectNothingDenied(servers) {
  for (const { client } of servers) expect(await client.acl('LOG')).toEqual([]);
}

describe('with TLS and the documented ACL user, nothing is denied', () => {
  scenario('on one server', async (scene) => {
    const server = await scene.server();
    const port = await secure(server);
    await useEverything(scene, { host: '127.0.0.1', port, db: 3, tls, ...LOGIN });
    await expectNothingDenied([server]);
    await expect(scene.engine(`REDISS://127.0.0.1:${port}`).ping()).rejects.toThrow(
      /self.signed certificate/,
    );
  });

  scenario('through Sentinel', async (scene) => {
    const { nodes, name, sentinels } = await scene.own(Sentinels.start({ sentinels: 1, downAfter: 15_000 }));
    const port = await freePort();
    await sentinels[0].kill();
    await sentinels[0].resume(...tlsSettings(port).flatMap(([name, value]) => [`--${name}`, value]));
    await sentinels[0].client.acl('SETUSER', 'watcher', 'on', '>secret', '&*', '+sentinel', '+subscribe');
    await useEverything(scene, {
      ...{ name, sentinels: [{ host: '127.0.0.1', port }], natMap: await secureAll(nodes), ...LOGIN },
      ...{ tls, sentinelTLS: tls, enableTLSForSentinelMode: true },
      ...{ sentinelUsername: 'watcher', sentinelPassword: 'secret' },
    });
    await expectNothingDenied(nodes);
    expect(await callsOf(nodes[0], 'wait')).toBeGreaterThan(0);
  });

  scenario('on a Cluster', async (scene) => {
    const { nodes } = await scene.own(Sharded.start({ downAfter: 15_000 }));
    const natMap = await secureAll(nodes);
    const { port } = Object.values(natMap)[0] as { port: number };
    await useEverything(scene, { cluster: [`rediss://locks:password@127.0.0.1:${port}`], natMap, tls });
    await expectNothingDenied(nodes);
  });
});

scenario('closing during the TLS handshake with an untrusted server does not crash', async (scene) => {
  const port = await secure(await scene.server());
  const app = new Child(join(__dirname, 'fixtures/hasty-app.ts'), { host: '127.0.0.1', port, tls: {} });
  scene.defer(() => app.kill());
  expect([await app.exited, app.output]).toEqual([0, '']);
});

scenario('a user limited to the prefix and without @dangerous can do everything', async (scene) => {
  const server = await scene.server();
  await server.client.acl(
    'SETUSER',
    'locks',
    'on',
    '>password',
    '~app:lock:*',
    '&app:lock:*',
    '+@all',
    '-@dangerous',
  );
  await useEverything(scene, { host: '127.0.0.1', port: server.port, keyPrefix: 'app:', ...LOGIN });
});

scenario('a server without INFO and WAIT can do everything', async (scene) => {
  const server = await scene.server('--rename-command', 'INFO', '', '--rename-command', 'WAIT', '');
  await useEverything(scene, server.url);
});

scenario('with channels denied, waiters get in within a second and nothing reconnects', async (scene) => {
  const server = await scene.server();
  const proxy = await scene.proxy(server);
  await server.client.acl('SETUSER', ...DOCUMENTED_USER, 'resetchannels');
  const redis = { host: '127.0.0.1', port: proxy.port, ...LOGIN };
  const [holder, waiter] = [scene.engine(redis), scene.engine(redis)];
  const lock = await holder.acquire('k');
  const next = waiter.acquire('k');
  await queued(holder, 'k');
  await until(async () => (await callsOf(server, 'ping')) >= 2);
  await lock.release();
  const releasedAt = performance.now();
  await next;
  expect(performance.now() - releasedAt).toBeLessThan(1000);
  expect(proxy.accepted).toBe(4);
});

const REFUSALS = {
  'a wrong password': {
    user: ['resetpass', '>other'],
    mend: ['>password'],
    says: 'Check the user name and password',
  },
  'keys outside the ACL': {
    user: ['resetkeys', '~other:*'],
    mend: ['~lock:*'],
    says: 'under the lock prefix',
  },
  'a command outside the ACL': {
    user: ['-set', '-hset'],
    mend: ['+set', '+hset'],
    says: 'commands listed in docs/redis.md',
  },
  'a database outside the ACL': { user: ['-select'], mend: ['+select'], says: 'NOPERM' },
};
for (const [title, { user, mend, says }] of Object.entries(REFUSALS)) {
  scenario(`${title} fails even an endless wait, until it is mended`, async (scene) => {
    const server = await scene.server();
    await server.client.acl('SETUSER', ...DOCUMENTED_USER, ...user);
    const engine = scene.engine(`redis://locks:password@127.0.0.1:${server.port}/1`);
    const error = await failureOf(engine.acquire('user:42', { wait: Infinity }));
    expect(error).toMatchObject({ code: 'LOCK_UNAVAILABLE', message: expect.stringContaining(says) });
    expect(inspect([error.message, error.cause], { depth: 9 })).not.toMatch(/user:42|'password'|:password/);
    expect(await server.client.dbsize()).toBe(0);
    await server.client.acl('SETUSER', 'locks', ...mend);
    await recovered(engine);
    await until(() => engine.withLock('user:42', async () => true).catch(() => sleep(50)));
  });
}

scenario('a missing password, a missing database and a Cluster that is none are named', async (scene) => {
  const server = await scene.server();
  const refusal = (redis) => expect(scene.engine(redis).acquire('k', { wait: Infinity })).rejects;
  await refusal(`${server.url}/99`).toThrow('Choose a database that this server has');
  await refusal({ cluster: server.url }).toThrow('and not a Cluster');
  await server.client.config('SET', 'requirepass', 'secret');
  await refusal(server.url).toThrow('Check the user name and password');
});

scenario('a plain URL on a TLS port, and the reverse, get a message that names TLS', async (scene) => {
  const server = await scene.server();
  const port = await secure(server);
  const failure = (redis) => expect(scene.engine(redis).acquire('k', { wait: 2500 })).rejects;
  await Promise.all([
    failure(`redis://127.0.0.1:${port}`).toThrow('If this port expects TLS, use rediss://'),
    failure(`redis://locks:password@127.0.0.1:${port}/1`).toThrow('If this port expects TLS'),
    failure(`rediss://127.0.0.1:${server.port}`).toThrow('If this port has no TLS, use redis://'),
    failure(`redis://127.0.0.1:${await freePort()}`).toThrow(/^(?!.*TLS).*ECONNREFUSED/),
  ]);
});
