import { ApolloDriver } from '@nestjs/apollo';
import { Args, GraphQLModule, Mutation, Query, Resolver } from '@nestjs/graphql';
import { DistributedLockModule, Locked } from 'nestjs-distributed-lock';
import { Room, useApps } from '../nest/app.js';
import { useRedis } from '../support/redis-server.js';

const redis = useRedis();
const { listen } = useApps();
const room = new Room();

@Resolver()
class SeatResolver {
  @Mutation(() => String)
  @Locked('seat:<seat>')
  async book(@Args('seat') seat: string) {
    await room.visit();
    return seat;
  }

  // In the other order, which must work as well.
  @Locked('seat:<seat>', { wait: 0 })
  @Query(() => String)
  async peek(@Args('seat') seat: string) {
    return seat;
  }
}

async function replica() {
  const { url, locks } = await listen({
    imports: [
      GraphQLModule.forRoot({ driver: ApolloDriver, autoSchemaFile: true }),
      DistributedLockModule.forRoot({ redis: redis().url }),
    ],
    providers: [SeatResolver],
  });
  const ask = async (query) => {
    const headers = { 'content-type': 'application/json' };
    const response = await fetch(`${url}/graphql`, {
      method: 'POST',
      headers,
      body: JSON.stringify({ query }),
    });
    return response.json();
  };
  return { ask, locks };
}

it('runs one call of a resolver at a time across two apps', async () => {
  const replicas = [await replica(), await replica()];
  const answers = await Promise.all(
    Array.from({ length: 20 }, (_, index) => replicas[index % 2].ask('mutation { book(seat: "A1") }')),
  );
  expect(answers).toEqual(Array(20).fill({ data: { book: 'A1' } }));
  expect(room.most).toBe(1);
});

it('answers a busy lock with an error that has the code and not the key', async () => {
  const { ask, locks } = await replica();
  const rival = await locks.acquire('seat:B7');
  const answer = await ask('{ peek(seat: "B7") }');
  expect(answer.errors).toMatchObject([
    { message: 'The lock is busy.', path: ['peek'], extensions: { code: 'LOCK_BUSY' } },
  ]);
  expect(JSON.stringify(answer)).not.toContain('B7');

  await rival.release();
  expect(await ask('{ peek(seat: "B7") }')).toEqual({ data: { peek: 'B7' } });
});
