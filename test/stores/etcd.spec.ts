import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { EtcdLockStore } from 'nestjs-distributed-lock/etcd';
import { until } from '../support/wait.js';
import { describeConsensus, expectFailover, isUp } from './etcd-zookeeper/suite.js';
import { EtcdServer } from './etcd/etcd-server.js';
import { findOrInstall } from './support/install.js';
import { describeStore } from './support/store-suite.js';
import { describeTrouble, withFleet } from './support/trouble-suite.js';

const openssl = findOrInstall({ name: 'openssl', apt: ['openssl'], conda: ['openssl'] });
const storeModule = join(__dirname, 'etcd/store.ts');
const servers: EtcdServer[] = [];
let server: EtcdServer;

async function start(count = 1, prepare = (member: EtcdServer): unknown => member) {
  const members = await EtcdServer.plan(count);
  servers.push(...members);
  members.forEach(prepare);
  await Promise.all(members.map((member) => member.resume()));
  return members;
}

beforeAll(async () => void ([server] = await start()), 60_000);
afterAll(() => Promise.all(servers.map((each) => each.stop())));

describeStore('etcd', {
  module: storeModule,
  settings: () => ({ port: server.port }),
  restart: () => server.restart(),
});
describeConsensus('etcd', storeModule, () => server, 1200);
describeTrouble({
  entry: 'etcd',
  storeClass: 'EtcdLockStore',
  port: () => server.port,
  address: (port) => `127.0.0.1:${port}`,
  write: /request_put/,
  documents: async (prefix) =>
    (await server.names(prefix)).filter((name) => /^(lock|mark):/.test(name)).length,
});

describe('EtcdLockStore', () => {
  const use = (store) => withFleet(store, async (fleet) => (await fleet.replica()).withLock('k', () => 0));

  it("does not free a lock because etcd's leases were revoked", () =>
    withFleet(new EtcdLockStore(server.url), async (fleet) => {
      const lock = await (await fleet.replica()).acquire('k');
      const { leases } = await server.call('lease/leases');
      expect(leases).not.toHaveLength(0);
      // One may run out by itself meanwhile.
      for (const lease of leases as object[]) await server.call('lease/revoke', lease).catch(() => undefined);
      const newcomer = await fleet.replica();
      expect((await newcomer.registry.inspect('k')).holders[0].remaining).toBeGreaterThan(20_000);
      expect(await newcomer.tryAcquire('k')).toBeNull();
      await lock.release();
    }));

  it('keeps a hold when the leader of three members dies', async () => {
    const members = await start(3);
    const statuses = await Promise.all(members.map((member) => member.call('maintenance/status')));
    const leader = members[statuses.findIndex(({ header, leader }) => header['member_id'] === leader)];
    const urls = [leader, ...members.filter((member) => member !== leader)].map(({ url }) => url);
    await withFleet(new EtcdLockStore(urls), (fleet) => expectFailover(fleet, () => leader.kill()));
    await Promise.all(members.map((member) => member.kill()));
  }, 90_000);

  it('logs in as a user limited to the prefix, again after a restart, and names a wrong password', async () => {
    const [guarded] = await start(1, (member) => member.flags.push('--bcrypt-cost=4'));
    const password = 'p@ss,w/rd';
    const store = new EtcdLockStore(`http://app:${encodeURIComponent(password)}@127.0.0.1:${guarded.port}`);
    await use(store);
    for (const name of ['root', 'app']) {
      await guarded.call('auth/user/add', { name, password });
      await guarded.call('auth/role/add', { name });
      await guarded.call('auth/user/grant', { user: name, role: name });
    }
    const perm = { permType: 'READWRITE', key: btoa('test-'), range_end: btoa('test.') };
    await guarded.call('auth/role/grant', { name: 'app', perm });
    await guarded.call('auth/enable');

    await withFleet(store, async (fleet) => {
      const engine = await fleet.replica();
      const lock = await engine.acquire('k');
      await guarded.restart();
      await until(() => isUp(engine));
      await lock.release();
      await expect(fleet.replica({ prefix: 'other:' })).rejects.toThrow('permission denied');
    });
    const wrong = new EtcdLockStore(guarded.url, { username: 'app', password: 'hunter2' });
    const error = await use(wrong).catch((thrown) => thrown);
    expect(error.message).toContain('authentication failed');
    expect(inspect([error, wrong], { depth: 9 })).not.toContain('hunter2');
    await expect(use(new EtcdLockStore(guarded.url))).rejects.toThrow('user name is empty');
  }, 60_000);

  it('speaks TLS with a client certificate, and refuses a server that it cannot verify', async () => {
    const [secure] = await start(1, (member) => {
      const request = 'req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -days 1 -subj /O=test';
      const args = [...request.split(' '), '-addext', 'subjectAltName=IP:127.0.0.1'];
      execFileSync(openssl, args, { cwd: member.folder, stdio: 'ignore' });
      const [cert, key] = ['cert', 'key'].map((name) => join(member.folder, name));
      member.scheme = 'https';
      member.flags.push(
        `--cert-file=${cert}`,
        `--key-file=${key}`,
        `--trusted-ca-file=${cert}`,
        '--client-cert-auth',
      );
    });
    const [cert, key] = ['cert', 'key'].map((name) => readFileSync(join(secure.folder, name)));
    await use(new EtcdLockStore(`127.0.0.1:${secure.port}`, { tls: { ca: cert, cert, key } }));
    await expect(use(new EtcdLockStore(secure.url, { tls: { cert, key } }))).rejects.toThrow(/self.signed/);
  }, 60_000);

  it('reads endpoints as people type them', async () => {
    await use(new EtcdLockStore(` HTTP://127.0.0.1:${server.port}/ , 127.0.0.1:${server.port},`));
  });

  it.each([
    [undefined, {}, 'needs an endpoint'],
    [' ', {}, 'needs an endpoint'],
    ['redis://app:hunter2@127.0.0.1', {}, 'must be written as'],
    ['http://app:hunter2/x@127.0.0.1', {}, 'must be written as'],
    ['http://127.0.0.1', { tls: {} }, 'must be https'],
    ['https://127.0.0.1,http://127.0.0.1', {}, 'must be https'],
    ['127.0.0.1', { password: 'hunter2' }, 'no username'],
    ['127.0.0.1', { user: 'app' }, 'has no option'],
  ])('refuses %j with %j', (endpoints, options, message) => {
    expect(() => new EtcdLockStore(endpoints, options)).toThrow(message);
    expect(() => new EtcdLockStore(endpoints, options)).not.toThrow('hunter2');
  });
});
