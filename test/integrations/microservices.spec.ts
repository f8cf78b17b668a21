import { Controller } from '@nestjs/common';
import { ClientProxyFactory, MessagePattern, Payload, Transport } from '@nestjs/microservices';
import { DistributedLockModule, Locked, LockService } from 'nestjs-distributed-lock';
import { firstValueFrom } from 'rxjs';
import { failureOf, Room, silent, useApps } from '../nest/app.js';
import { useRedis } from '../support/redis-server.js';
import { freePort } from '../support/server-process.js';

const redis = useRedis();
const { compile, track } = useApps();
let room: Room;

@Controller()
class SeatController {
  @MessagePattern('book')
  @Locked('seat:<order.seat>')
  async book(@Payload() order: { seat: string }) {
    await room.visit();
    return order.seat;
  }

  // In the other order, which must work as well.
  @Locked('seat:<order.seat>', { wait: 0 })
  @MessagePattern('peek')
  async peek(@Payload() order: { seat: string }) {
    return order.seat;
  }
}

const standalone = (module, transport) =>
  track(module.createNestMicroservice({ ...transport, logger: silent })).listen();

const hybrid = (inheritAppConfig: boolean) => async (module, transport) => {
  const app = track(module.createNestApplication());
  app.connectMicroservice(transport, { inheritAppConfig });
  await app.init();
  await app.startAllMicroservices();
};

async function replica(serve) {
  const transport = { transport: Transport.TCP, options: { host: '127.0.0.1', port: await freePort() } };
  const module = await compile({
    imports: [DistributedLockModule.forRoot({ redis: redis().url })],
    controllers: [SeatController],
  });
  await serve(module, transport);
  const client = track(ClientProxyFactory.create(transport));
  return {
    send: (pattern, seat) => firstValueFrom(client.send(pattern, { seat })),
    locks: module.get(LockService),
  };
}

describe.each([
  ['a microservice', standalone],
  ['a hybrid app', hybrid(true)],
])('%s', (_, serve) => {
  it('runs one call of a handler at a time across two apps', async () => {
    room = new Room();
    const replicas = [await replica(serve), await replica(serve)];
    const answers = await Promise.all(
      Array.from({ length: 20 }, (_, index) => replicas[index % 2].send('book', 'A1')),
    );
    expect(answers).toEqual(Array(20).fill('A1'));
    expect(room.most).toBe(1);
  });

  it('answers a busy lock with its code', async () => {
    const { send, locks } = await replica(serve);
    const rival = await locks.acquire('seat:B7');
    const failure = await failureOf(send('peek', 'B7'));
    await rival.release();
    expect(failure).toEqual({ status: 'error', code: 'LOCK_BUSY', message: 'The lock is busy.' });
    expect(await send('peek', 'B7')).toBe('B7');
  });
});

it('still locks in a hybrid app without inheritAppConfig, where Nest hides the code', async () => {
  const { send, locks } = await replica(hybrid(false));
  const rival = await locks.acquire('seat:B7');
  const failure = await failureOf(send('peek', 'B7'));
  await rival.release();
  expect(failure).toEqual({ status: 'error', message: 'Internal server error' });
});
