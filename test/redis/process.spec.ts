import { join } from 'node:path';
import { Child } from '../support/child.js';
import { Replicated, Sentinels, Sharded } from '../support/topologies.js';
import { until } from '../support/wait.js';
import { scenario } from './scene.js';

function startApp(scene, redis, onIoredis5 = false) {
  const child = new Child(join(__dirname, 'fixtures/app.ts'), { redis, onIoredis5 });
  scene.defer(() => child.kill());
  return {
    run: (type) => (child.send(type), child.next(type, 60_000)),
    async expectCleanExit() {
      child.send('close');
      await until(() => child.process.exitCode !== null);
      expect([await child.exited, child.output]).toEqual([0, '']);
    },
  };
}

for (const [title, Topology] of [
  ['Sentinel', Sentinels],
  ['a Cluster', Sharded],
] as const) {
  scenario(
    `a process on ${title} exits by itself after close, whether the servers answer or not`,
    async (scene) => {
      const topology = await scene.own<Sentinels | Sharded>(
        Topology.start({ proxied: true, downAfter: 15_000 }),
      );
      const [healthy, cutOff, unborn] = [1, 2, 3].map(() => startApp(scene, topology.redis));
      await Promise.all([healthy.run('lock'), cutOff.run('lock')]);
      await healthy.expectCleanExit();
      for (const { proxy } of topology.nodes) proxy.silence();
      await Promise.all([cutOff, unborn].map((app) => app.run('connect').then(app.expectCleanExit)));
    },
  );
}

scenario('a dead Sentinel prints nothing and keeps no process alive', async (scene) => {
  const { redis, sentinels } = await scene.own(Sentinels.start({ downAfter: 15_000 }));
  await sentinels[0].kill();
  const apps = [false, true].map((onIoredis5) => startApp(scene, redis, onIoredis5));
  await Promise.all(apps.map((app) => app.run('lock').then(app.expectCleanExit)));
});

scenario('a blocked event loop is not taken for a silent server', async (scene) => {
  const { redis, nodes } = await scene.own(Replicated.start({ proxied: true }));
  const app = startApp(scene, redis);
  await app.run('lock');
  await app.run('block');
  await app.run('lock');
  expect(nodes[0].proxy.accepted).toBe(2);
});

for (const turn of ['1s', '2s']) {
  scenario(
    `with a replica, no call fails and no hold is lost while each turn takes ${turn}`,
    async (scene) => {
      const { redis } = await scene.own(Replicated.start({ replicas: 1 }));
      const app = startApp(scene, redis);
      await app.run(`busyFor${turn}`);
      await app.expectCleanExit();
    },
  );
}
