import fc from 'fast-check';
import { READ } from '../../lib/stores/protocol.js';
import { redissonDialect } from '../../lib/stores/redisson/dialect.js';
import { useRedis } from '../support/redis-server.js';
import { arbitraryBatches, checkAll, compare, CURRENT } from './comparison.js';

const redis = useRedis();
const run = (batches) => compare(redis().client, batches);

it.each([
  ['with TTLs', fc.constant(false)],
  ['without TTLs', fc.constant(true)],
  ['with and without TTLs in turn', fc.boolean()],
])(
  'gives the same replies and hints in Lua and in TypeScript, %s',
  (_, withoutTtl) => checkAll(arbitraryBatches({ batch: { withoutTtl } }), run, 150),
  300_000,
);

it("gives the same in the script for Redisson's locks", async () => {
  const rules = { ...CURRENT, dialect: redissonDialect('diff:') };
  const batches = arbitraryBatches({ exclusiveOnly: true });
  // That store sends no askedAt.
  const plain = ({ operations, ...batch }) => ({
    ...batch,
    rules,
    operations: operations.map((each) => ({ ...each, askedAt: undefined })),
  });
  await checkAll(batches, (all) => run(all.map(plain)), 100);
}, 300_000);

it('spreads the work on a long queue over several operations in the same way', async () => {
  const acquire = (id, permits) => ({
    type: 'acquire',
    key: 'a',
    id,
    permits,
    lease: 60_000,
    callers: 1,
    label: '',
  });
  const crowd = (client, length) => Array.from({ length }, (_, index) => acquire(`${client}.${index}`, READ));
  const at = (pause, operations) => ({ pause, floorAhead: -1e9, operations });
  await run([
    at(0, [acquire('p.1', 1), ...crowd('dead', 700)]),
    at(1_000_000, crowd('live', 190)),
    at(1_000_000, [{ type: 'release', key: 'a', id: 'p.1', keep: 0, bar: 0 }]),
    ...Array.from({ length: 12 }, () => at(1, [acquire('live.189', READ), { type: 'inspect', key: 'a' }])),
  ]);
});
