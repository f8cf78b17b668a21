import { once } from 'node:events';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { ZookeeperLockStore } from 'nestjs-distributed-lock/zookeeper';
import { createClient, State } from 'node-zookeeper-client';
import { FaultProxy } from '../support/fault-proxy.js';
import { sleep, until } from '../support/wait.js';
import { describeConsensus, expectFailover, isUp } from './etcd-zookeeper/suite.js';
import { describeStore } from './support/store-suite.js';
import { describeTrouble, withFleet } from './support/trouble-suite.js';
import { ZookeeperServer } from './zookeeper/zookeeper-server.js';

const storeModule = join(__dirname, 'zookeeper/store.ts');
const servers: ZookeeperServer[] = [];
let server: ZookeeperServer;

async function start(count = 1) {
  const members = await ZookeeperServer.plan(count);
  servers.push(...members);
  await Promise.all(members.map((member) => member.resume()));
  return members;
}

beforeAll(async () => void ([server] = await start()), 90_000);
afterAll(() => Promise.all(servers.map((each) => each.stop())));

describeStore('ZooKeeper', {
  module: storeModule,
  settings: () => ({ port: server.port }),
  restart: () => server.restart(),
});
describeConsensus('ZooKeeper', storeModule, () => server, 100);
describeTrouble({
  entry: 'zookeeper',
  storeClass: 'ZookeeperLockStore',
  port: () => server.port,
  address: (port) => `127.0.0.1:${port}`,
  write: /"format":1/,
  async documents(prefix) {
    const names = await server.names(prefix);
    const groups = names.filter((name) => name.startsWith('mark:'));
    // The groups that are left empty must go too.
    if (groups.length > 20 || names.some((name) => name.startsWith('lock:'))) return Infinity;
    const marks = groups.map((group) => server.call('getChildren', `/${prefix}/${group}`).catch(() => []));
    return (await Promise.all(marks)).flat().length;
  },
});

describe('ZookeeperLockStore', () => {
  it('keeps a lock whose session has expired for its holder, which goes on in a new session', async () => {
    const proxy = await FaultProxy.start(server.port);
    await withFleet(new ZookeeperLockStore(`127.0.0.1:${proxy.port}`), async (fleet) => {
      const holder = await fleet.replica();
      const lock = await holder.acquire('k');
      const inboxes = async () =>
        (await server.names(fleet.prefix)).filter((name) => name.startsWith('inbox:'));
      expect(await inboxes()).toHaveLength(1);
      proxy.refuse();
      while ((await inboxes()).length > 0) await sleep(100);
      await withFleet(new ZookeeperLockStore(server.address), async (others) => {
        expect(await (await others.replica({ prefix: fleet.prefix })).tryAcquire('k')).toBeNull();
      });
      proxy.heal();
      await until(() => isUp(holder));
      await lock.release();
    }).finally(() => proxy.stop());
  });

  it("keeps a hold when the leader of three dies, and frees a dead client's lock under the next", async () => {
    const members = await start(3);
    const modes = await Promise.all(members.map((member) => member.mode()));
    await withFleet(new ZookeeperLockStore(members.map(({ address }) => address).join()), async (fleet) => {
      const dead = await fleet.replica({ lease: 2000 });
      await dead.acquire('orphan');
      await dead.wire.crash();
      await expectFailover(fleet, () => members[modes.indexOf('leader')].kill());
      await fleet.close();
      const newcomerEnters = async () => {
        const newcomer = await fleet.replica().catch(() => undefined);
        return newcomer?.tryAcquire('orphan').finally(() => newcomer.close());
      };
      await until(newcomerEnters);
    });
    await Promise.all(members.map((member) => member.kill()));
  }, 120_000);

  it("copies the chroot and credentials of the app's client, leaves it open, and keeps strangers out", async () => {
    const client = createClient(`${server.address}/shop/locks`);
    const store = new ZookeeperLockStore(client);
    client.addAuthInfo('digest', Buffer.from('app:secret'));
    client.connect();
    await once(client as never, 'connected');
    const typed = ` zk://${server.address} , ${server.address}/shop/locks/ `;
    try {
      await withFleet(store, async (fleet) => {
        await (await fleet.replica()).acquire('k');
        const attempt = (password) =>
          withFleet(new ZookeeperLockStore(typed, { username: 'app', password }), async (others) => {
            expect(await (await others.replica({ prefix: fleet.prefix })).tryAcquire('k')).toBeNull();
          });
        await attempt('secret');
        const error = await attempt('hunter2').catch((thrown) => thrown);
        expect(error.message).toContain('NO_AUTH');
        expect(inspect([error, store], { depth: 9 })).not.toMatch(/hunter2|secret/);
      });
      expect(client.getState()).toBe(State.SYNC_CONNECTED);
    } finally {
      client.close();
    }
  });

  it.each([
    [undefined, {}, 'needs servers'],
    [' ', {}, 'needs servers'],
    [{ host: '127.0.0.1' }, {}, 'needs servers'],
    ['app:hunter2@127.0.0.1:2181', {}, 'Credentials go in the options'],
    ['127.0.0.1:99999', {}, 'needs servers'],
    ['127.0.0.1/a/../b', {}, 'needs servers'],
    ['127.0.0.1', { password: 'hunter2' }, 'both username and password'],
    ['127.0.0.1', { user: 'app' }, 'has no option'],
  ])('refuses %j with %j', (source, options, message) => {
    expect(() => new ZookeeperLockStore(source as string, options)).toThrow(message);
    expect(() => new ZookeeperLockStore(source as string, options)).not.toThrow('hunter2');
  });
});
