import { Controller, Get } from '@nestjs/common';
import { HealthCheck, HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { Test } from '@nestjs/testing';
import { DistributedLockModule } from 'nestjs-distributed-lock';
import { LockHealthIndicator } from 'nestjs-distributed-lock/terminus';
import { useRedis } from '../support/redis-server.js';
import { until } from '../support/wait.js';

@Controller('health')
class HealthController {
  constructor(
    private readonly health: HealthCheckService,
    private readonly locks: LockHealthIndicator,
  ) {}

  @Get()
  @HealthCheck()
  check() {
    return this.health.check([() => this.locks.pingCheck()]);
  }
}

const redis = useRedis('--requirepass', 'hunter2');
let app;

async function serve(password) {
  const module = await Test.createTestingModule({
    imports: [
      DistributedLockModule.forRoot({ redis: redis().url.replace('//', `//:${password}@`) }),
      TerminusModule,
    ],
    controllers: [HealthController],
    providers: [LockHealthIndicator],
  }).compile();
  app = module.createNestApplication({ logger: false });
  await app.listen(0, '127.0.0.1');
  const url = `${await app.getUrl()}/health`;
  return async () => {
    const response = await fetch(url);
    return { code: response.status, body: await response.json() };
  };
}

afterEach(() => app.close());

it('answers 200, 503 while Redis is silent, and 200 again', async () => {
  const check = await serve('hunter2');
  expect(await check()).toMatchObject({
    code: 200,
    body: { info: { locks: { status: 'up', responseTime: expect.any(Number) } } },
  });
  redis().signal('SIGSTOP');
  const silent = await check().finally(() => redis().signal('SIGCONT'));
  expect(silent).toMatchObject({ code: 503, body: { error: { locks: { status: 'down' } } } });
  await until(async () => (await check()).code === 200);
  expect(await app.get(LockHealthIndicator).pingCheck('redis')).toMatchObject({ redis: { status: 'up' } });
});

it('names the cause, and never the password', async () => {
  const { code, body } = await (await serve('wrong-secret'))();
  expect(code).toBe(503);
  expect(body.error.locks.message).toContain('WRONGPASS');
  expect(JSON.stringify(body)).not.toContain('wrong-secret');
});
