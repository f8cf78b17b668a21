import { EtcdServer } from '../stores/etcd/etcd-server.js';
import { PostgresServer } from '../stores/support/postgres-server.js';
import { FaultProxy } from '../support/fault-proxy.js';
import { sleep, until } from '../support/wait.js';
import { WORKERS } from './crew.js';
import { freeze, type Stage } from './stage.js';

/** A proxy for each worker and server, since these protocols do not say whose a connection is. */
async function proxiesTo(ports: number[]) {
  const ofWorker = await Promise.all(
    Array.from({ length: WORKERS }, () => Promise.all(ports.map((port) => FaultProxy.start(port)))),
  );
  const all = ofWorker.flat();
  return {
    ofWorker,
    links: (worker: number | undefined) => ({ proxies: ofWorker[worker] ?? all, filter: () => true }),
    heal: () => all.forEach((proxy) => proxy.heal()),
    stop: () => Promise.all(all.map((proxy) => proxy.stop())),
  };
}

export async function postgres(): Promise<Stage> {
  const server = await PostgresServer.start();
  const proxies = await proxiesTo([server.port]);
  return {
    settings: (worker) => ({
      store: 'postgres',
      source: server.url.replace(`:${server.port}/`, `:${proxies.ofWorker[worker][0].port}/`),
    }),
    links: proxies.links,
    write: /update|insert/i,
    faults: {
      'crash-server': async ({ duration, pick }) => {
        await server.kill();
        await sleep(pick([0, duration]));
        await server.resume();
      },
      'lock-table': ({ duration }) =>
        server.query(`BEGIN; LOCK TABLE distributed_locks; SELECT pg_sleep(${duration / 500}); COMMIT`),
      'end-sessions': () =>
        server.query(
          "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'admin' AND backend_type = 'client backend' AND pid <> pg_backend_pid()",
        ),
    },
    mend: async () => proxies.heal(),
    async leftovers() {
      const rows = await server.query(
        "SELECT name FROM distributed_locks WHERE position('\\xfd'::bytea in name) > 0",
      );
      return rows.map(({ name }) => String(name));
    },
    sweeps: true,
    stop: () => Promise.all([server.stop(), proxies.stop()]),
  };
}

export async function etcd(): Promise<Stage> {
  const members = await EtcdServer.plan(3);
  const resume = (some: EtcdServer[]) => Promise.all(some.map((member) => member.resume()));
  await resume(members);
  const proxies = await proxiesTo(members.map(({ port }) => port));
  const leader = () =>
    until(async () => {
      const reports = await Promise.all(members.map((member) => member.call('maintenance/status')));
      return members[reports.findIndex(({ header, leader }) => leader === header['member_id'])];
    }, 60_000);
  const restart = async (some: EtcdServer[], downFor: number) => {
    await Promise.all(some.map((member) => member.kill()));
    await sleep(downFor);
    await resume(some);
  };
  return {
    settings: (worker) => ({
      store: 'etcd',
      source: proxies.ofWorker[worker].map(({ port }) => `http://127.0.0.1:${port}`),
    }),
    links: proxies.links,
    write: /request_?put/i,
    faults: {
      'kill-primary': async ({ duration }) => restart([await leader()], duration),
      'freeze-primary': async ({ duration }) => freeze([await leader()], duration * 2),
      'crash-server': ({ duration, pick }) => restart(members, pick([0, duration])),
    },
    mend: () => (proxies.heal(), leader()),
    leftovers: async () => (await members[0].names('lock:')).filter((name) => name.startsWith('lock:')),
    sweeps: true,
    stop: () => Promise.all([...members.map((member) => member.stop()), proxies.stop()]),
  };
}
