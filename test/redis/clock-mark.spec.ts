import { ClockMark } from '../../lib/stores/redis/clock-mark.js';
import { scenario } from './scene.js';

scenario('processes with and without INFO do not take each other for a failover', async (scene) => {
  const { client } = await scene.server();
  const floor = async () => Number((await client.get('clock')).split(' ')[1]);
  const connect = (server?: string) => {
    const mark = new ClockMark(
      () => 'clock',
      () => false,
    );
    return mark.read(client, server).then(() => mark);
  };
  const marks = [await connect('first'), await connect()];
  for (const mark of [...marks, ...marks]) mark.write(client);
  expect(await floor()).toBe(0);

  await connect('second');
  expect(await floor()).toBeGreaterThan(0);
});
