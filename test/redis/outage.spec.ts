import { Controller, Get } from '@nestjs/common';
import { Test } from '@nestjs/testing';
import { DistributedLockModule, Locked, LockService } from 'nestjs-distributed-lock';
import { until } from '../support/wait.js';
import { failureOf, scenario } from './scene.js';

const wait = 500;

@Controller()
class Shop {
  @Get('strict')
  @Locked('k', { wait })
  async strict() {
    return 'locked';
  }

  @Locked('k', { wait, onUnavailable: 'skip' })
  async skipping() {
    return 'locked';
  }

  @Locked('port-<port>', { wait, onUnavailable: 'run' })
  async running(port) {
    return 'ran';
  }

  @Locked('k', { wait, onUnavailable: (id) => `cached ${id}` })
  async cached(id) {
    return 'locked';
  }

  @Locked('k', { wait: Infinity })
  async patient() {
    return 'locked';
  }
}

// Nest has one logger for all apps.
const logs = [];
const log = (line) => void logs.push(line);

async function boot(scene, redis) {
  const module = await Test.createTestingModule({
    imports: [DistributedLockModule.forRoot({ redis, shutdownTimeout: 0 })],
    controllers: [Shop],
  })
    .setLogger({ log() {}, warn: log, error: log })
    .compile();
  const app = module.createNestApplication();
  scene.defer(() => app.close());
  const changes = [];
  app.get(LockService).events$.subscribe(({ type }) => type.startsWith('store-') && changes.push(type));
  await app.listen(0, '127.0.0.1');
  return { shop: app.get(Shop), url: await app.getUrl(), changes };
}

const OUTAGES = {
  'refuses connections': { begin: (server) => server.kill(), end: (server) => server.resume() },
  'is frozen': { begin: (server) => server.signal('SIGSTOP'), end: (server) => server.signal('SIGCONT') },
};

for (const [title, { begin, end }] of Object.entries(OUTAGES)) {
  for (const when of ['at boot', 'later']) {
    scenario(`when Redis ${title} ${when}, calls fail on time, then at once, and recover`, async (scene) => {
      const server = await scene.server();
      if (when === 'at boot') await begin(server);
      const { shop, url, changes } = await boot(scene, server.url);
      if (when === 'later') {
        expect(await shop.strict()).toBe('locked');
        await begin(server);
      }

      const first = await failureOf(shop.strict());
      expect(first.code).toBe('LOCK_UNAVAILABLE');
      expect(first.after).toBeLessThan(wait + 2000);
      await until(() => changes.length > 0);

      const nextTurn = new Promise((resolve) => setImmediate(resolve, 'too late'));
      const outcomes = Promise.all([
        failureOf(shop.strict()),
        shop.skipping(),
        shop.running(server.port),
        shop.cached(7),
      ]);
      expect(await Promise.race([outcomes, nextTurn])).toMatchObject([
        { code: 'LOCK_UNAVAILABLE' },
        undefined,
        'ran',
        'cached 7',
      ]);
      expect((await fetch(`${url}/strict`)).status).toBe(503);
      expect(
        logs.filter((line) => line.includes(`port-${server.port}`) && line.includes('ran unlocked')),
      ).toHaveLength(1);

      const patient = shop.patient();
      await end(server);
      expect(await patient).toBe('locked');
      expect([await shop.strict(), await shop.cached(7)]).toEqual(['locked', 'locked']);
      expect(changes).toEqual(['store-down', 'store-up']);
    });
  }
}
