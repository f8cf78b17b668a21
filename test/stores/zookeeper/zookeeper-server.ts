import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { createClient } from 'node-zookeeper-client';
import { escapeName } from '../../../lib/stores/consensus/names.js';
import { freePort, startProcess } from '../../support/server-process.js';
import { until } from '../../support/wait.js';
import { findOrInstall } from '../support/install.js';

const jar = findOrInstall({ name: 'zookeeper.jar', folders: ['/usr/share/java'], apt: ['zookeeper'] });
const java = findOrInstall({ name: 'java', apt: ['default-jre-headless'] });

/** Sessions last this long at most, which is less than most leases in the tests. */
const SESSION_TIMEOUT = 2000;

/** A real ZooKeeper on free loopback ports. */
export class ZookeeperServer {
  private readonly folder = mkdtempSync(join(tmpdir(), 'lock-zookeeper-'));
  private process: Awaited<ReturnType<typeof startProcess>>;

  private constructor(readonly port: number) {}

  /** Members of one ensemble, which `resume` starts. */
  static async plan(count = 1, { forceSync = 'no' } = {}) {
    const members: ZookeeperServer[] = [];
    const peers: string[] = [];
    while (members.length < count) {
      members.push(new ZookeeperServer(await freePort()));
      peers.push(`server.${members.length}=127.0.0.1:${await freePort()}:${await freePort()}`);
    }
    members.forEach(({ folder, port }, index) => {
      const lines = [
        ...[`dataDir=${folder}`, `clientPort=${port}`, 'clientPortAddress=127.0.0.1', 'maxClientCnxns=0'],
        ...['tickTime=500', 'initLimit=20', 'syncLimit=10', `maxSessionTimeout=${SESSION_TIMEOUT}`],
        // Killing the server alone loses nothing that was written, so the disk need not be waited for.
        ...[`forceSync=${forceSync}`, 'preAllocSize=1024', 'admin.enableServer=false'],
        ...(count > 1 ? peers : []),
      ];
      writeFileSync(join(folder, 'zoo.cfg'), lines.join('\n'));
      writeFileSync(join(folder, 'myid'), String(index + 1));
    });
    return members;
  }

  get address() {
    return `127.0.0.1:${this.port}`;
  }

  /** 'standalone', 'leader' or 'follower', once it serves clients. */
  async mode() {
    const socket = connect(this.port, '127.0.0.1').setTimeout(1000, () => socket.destroy());
    socket.write('srvr');
    return /Mode: (\w+)/.exec(await text(socket).catch(() => ''))?.[1];
  }

  /** Calls a method of a client of its own. */
  async call(method: string, ...args: unknown[]) {
    const client = createClient(this.address);
    client.connect();
    await once(client as never, 'connected');
    try {
      return await promisify(client[method]).apply(client, args);
    } finally {
      client.close();
      await once(client as never, 'disconnected');
    }
  }

  /** The names of everything under a prefix. */
  names(prefix: string): Promise<string[]> {
    return this.call('getChildren', `/${escapeName(prefix)}`);
  }

  async resume() {
    const classPath = `${jar}:${join(dirname(jar), 'slf4j-simple.jar')}`;
    const main = 'org.apache.zookeeper.server.quorum.QuorumPeerMain';
    const quickStart = ['-Xmx256m', '-XX:+UseSerialGC', '-XX:TieredStopAtLevel=1', '-showversion'];
    const args = [...quickStart, '-cp', classPath, main, join(this.folder, 'zoo.cfg')];
    this.process = await startProcess(java, args, /./);
    await until(() => this.mode(), 60_000).catch(() => Promise.reject(new Error(this.process.output())));
    // A new JVM is slow to serve its first session.
    await this.call('exists', '/');
  }

  kill() {
    return this.process?.stop();
  }

  async restart({ wipe = false } = {}) {
    await this.kill();
    if (wipe) rmSync(join(this.folder, 'version-2'), { recursive: true });
    await this.resume();
  }

  async stop() {
    await this.kill();
    rmSync(this.folder, { recursive: true, force: true });
  }
}
