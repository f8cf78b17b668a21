import { inspect } from 'node:util';
import fc from 'fast-check';
import { readEtcdSettings } from '../../lib/settings/etcd.js';
import { readMysqlSettings } from '../../lib/settings/mysql.js';
import { readPostgresSettings } from '../../lib/settings/postgres.js';
import { readRedisSettings } from '../../lib/settings/redis.js';
import { readZookeeperSettings } from '../../lib/settings/zookeeper.js';
import { passwords, PIECES } from '../support/passwords.js';

// Nothing connects here: what would be dialled is read from the settings.
const redis = (source) => {
  const { options, nodes = [options] } = readRedisSettings(source);
  return nodes.flatMap(({ sentinels, ...node }) => sentinels ?? [node]);
};
const postgres = (source) => [readPostgresSettings(source).config];
const mysql = (source) => [readMysqlSettings(source)];
const etcd = (source) => {
  const { endpoints, user } = readEtcdSettings(source, {});
  return endpoints.map((each) => ({ host: new URL(each).hostname, password: user?.password }));
};

/** Places where a password belongs. Percent-encoded, every password must work there. */
const PLACES: Record<string, (password: string) => object[]> = {
  'a Redis URL': (password) => redis(`redis://app:${password}@server:1/2`),
  'a Redis URL with no user': (password) => redis({ url: `rediss://:${password}@server` }),
  'a Redis parameter': (password) => redis(`redis://server?password=${password}&db=1`),
  'a list of Cluster nodes': (password) => redis({ cluster: `redis://app:${password}@server:1,server:2` }),
  'a PostgreSQL URL': (password) => postgres(`postgres://app:${password}@server/shop`),
  'a connectionString': (password) => postgres({ connectionString: `postgres://app:${password}@server` }),
  'a JDBC URL': (password) => postgres(`jdbc:postgresql://server/shop?user=app&password=${password}`),
  'a MySQL URL': (password) => mysql(`mysql://app:${password}@server/shop?ssl-mode=REQUIRED`),
  'etcd endpoints': (password) => etcd(`https://app:${password}@server:1,https://server:2`),
};

const OTHER_PLACES: typeof PLACES = {
  "Azure's form": (password) => redis(`server:6380,password=${password},ssl=True`),
  'a Redis address': (password) => redis(`app:${password}@server:1`),
  'a host option': (password) => redis({ host: `redis://:${password}@server` }),
  'a Sentinel': (password) => redis({ sentinels: `redis://:${password}@server:1`, name: 'main' }),
  'a Sentinel URL': (password) => redis(`redis-sentinel://:${password}@server:1#main`),
  "another store's URL": (password) => mysql(`postgres://app:${password}@server/shop`),
  "libpq's words": (password) => postgres(`host=server password=${password}`),
  ZooKeeper: (password) => [readZookeeperSettings(`app:${password}@server:1`, {})],
};

it.each(Object.entries({ ...PLACES, ...OTHER_PLACES }))(
  'no part of a raw password in %s is shown or becomes an address',
  (_, read) => {
    const property = fc.property(passwords, (password) => {
      let servers: object[];
      try {
        servers = read(password);
      } catch (error) {
        expect(error.code).toBe('LOCK_USAGE');
        expect(inspect({ ...error, message: error.message, cause: error.cause })).not.toMatch(PIECES);
        return;
      }
      for (const server of servers) {
        expect(server).toMatchObject({ host: 'server' });
        expect(inspect({ ...server, password: undefined })).not.toMatch(PIECES);
      }
    });
    fc.assert(property, { seed: 18, numRuns: 300 });
  },
);

it.each(Object.entries(PLACES))('an encoded password in %s arrives whole', (_, read) => {
  const property = fc.property(passwords, (password) => {
    for (const server of read(encodeURIComponent(password))) expect(server).toMatchObject({ password });
  });
  fc.assert(property, { seed: 18, numRuns: 100 });
});
