import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { freePort, startProcess } from '../../support/server-process.js';
import { findOrInstall } from '../support/install.js';

const etcd =
  process.env.ETCD_BINARY ?? findOrInstall({ name: 'etcd', apt: ['etcd-server'], conda: ['etcd'] });

/** A real etcd on free loopback ports. */
export class EtcdServer {
  readonly folder = mkdtempSync(join(tmpdir(), 'lock-etcd-'));
  flags: string[] = [];
  scheme = 'http';
  private process: Awaited<ReturnType<typeof startProcess>>;

  private constructor(
    readonly port: number,
    private readonly peer: string,
  ) {}

  /** Members of one cluster, which `resume` starts. */
  static async plan(count = 1) {
    const members: EtcdServer[] = [];
    while (members.length < count)
      members.push(new EtcdServer(await freePort(), `http://127.0.0.1:${await freePort()}`));
    const cluster = members.map(({ port, peer }) => `m${port}=${peer}`).join();
    for (const member of members) member.flags.push(`--initial-cluster=${cluster}`);
    return members;
  }

  get url() {
    return `${this.scheme}://127.0.0.1:${this.port}`;
  }

  async call(path: string, body = {}): Promise<Record<string, never>> {
    const response = await fetch(`${this.url}/v3/${path}`, {
      method: 'POST',
      headers: { connection: 'close' },
      body: JSON.stringify(body),
    });
    if (!response.ok) throw new Error(await response.text());
    return (await response.json()) as never;
  }

  /** The names of everything under a prefix. */
  async names(prefix: string) {
    const { kvs = [] } = await this.call('kv/range', {
      key: btoa(`${prefix}/`),
      range_end: btoa(`${prefix}0`),
    });
    return kvs.map(({ key }) => atob(key).slice(prefix.length + 1));
  }

  async resume() {
    const flags = [
      `--name=m${this.port}`,
      `--data-dir=${join(this.folder, 'data')}`,
      `--listen-client-urls=${this.url}`,
      `--advertise-client-urls=${this.url}`,
      `--listen-peer-urls=${this.peer}`,
      `--initial-advertise-peer-urls=${this.peer}`,
    ];
    this.process = await startProcess(etcd, [...flags, ...this.flags], /serving (insecure )?client/);
  }

  signal(signal: NodeJS.Signals) {
    this.process.child.kill(signal);
  }

  kill() {
    return this.process?.stop();
  }

  async restart({ wipe = false } = {}) {
    await this.kill();
    if (wipe) rmSync(join(this.folder, 'data'), { recursive: true });
    await this.resume();
  }

  async stop() {
    await this.kill();
    rmSync(this.folder, { recursive: true, force: true });
  }
}
