import { Redis } from 'ioredis';
import { readRedisSettings } from '../../lib/settings/redis.js';

const at = { host: 'cache', port: 6380 };
const read = (source) => readRedisSettings(source);
const sentinel = { name: 'main', sentinels: [{ host: 'a', port: 26379 }] };

it.each([
  ['redis://cache:6380?ssl=true', { ...at, tls: {} }],
  ['redis://cache:6380?TLS=1', { ...at, tls: {} }],
  ['redis://cache:6380?tls=false', at],
  ['valkeys://cache:6380/3/', { ...at, db: 3, tls: {} }],
  ['rediss://cache:6380?ssl_cert_reqs=CERT_NONE', { ...at, tls: { rejectUnauthorized: false } }],
  ['redis://cache:6380?database=2', { ...at, db: 2 }],
  ['redis://cache:6380/2?db=2&family=0&timeout=5s', { ...at, db: 2, family: 0 }],
  ['redis://cache:6380?password=ab+cd=', { ...at, password: 'ab+cd=' }],
  ['redis://cache:6380?user=me@corp&password=a%26b', { ...at, username: 'me@corp', password: 'a&b' }],
  ['redis://app:pass:1+%2F,x=@cache:6380', { ...at, username: 'app', password: 'pass:1+/,x=' }],
  ['redis://:p@ss@cache:6380', { ...at, password: 'p@ss' }],
  ['redis://:100%sure@cache:6380', { ...at, password: '100%sure' }],
  ["'redis://[::1]:6380'", { host: '::1', port: 6380 }],
  ['/run/redis@main/redis.sock?db=1', { path: '/run/redis@main/redis.sock', db: 1 }],
  ['unix://:pw@/run/redis.sock', { path: '/run/redis.sock', password: 'pw' }],
  ['cache:6380,password=a/b+c#=,ssl=True,abortConnect=False', { ...at, password: 'a/b+c#=', tls: {} }],
  ['cache, ssl=true, defaultDatabase=4,', { ...at, db: 4, tls: {} }],
  [{ url: 'redis://cache:6380' }, at],
  [
    { url: 'redis://cache:6380', tls: { ca: 'CA' }, password: 'pw' },
    { ...at, tls: { ca: 'CA' }, password: 'pw' },
  ],
  [
    { url: 'rediss://:pw@cache:6380', tls: { ca: 'CA' }, password: '' },
    { ...at, tls: { ca: 'CA' }, password: 'pw' },
  ],
  [{ ...at, url: undefined, cluster: false, tls: 'false' }, at],
  [{ ...at, cluster: 'false', maxRetriesPerRequest: null }, at],
  [
    { ...at, ssl: true, user: 'app', database: '5' },
    { ...at, tls: {}, username: 'app', db: 5 },
  ],
  [
    { host: '"cache"', port: '"6380"', password: 123456 },
    { ...at, password: '123456' },
  ],
  [
    { ...at, tls: 'RedisCloudFixed' },
    { ...at, tls: { profile: 'RedisCloudFixed' } },
  ],
])('reads %j', (source, options) => {
  expect(read(source)).toEqual({ options });
});

it("takes all of a client's own options, so that the list of names keeps up with ioredis", () => {
  expect(read({ ...new Redis({ ...at, lazyConnect: true }).options }).options).toMatchObject(at);
});

it.each([
  [
    { sentinels: ['a:26380', 'b'] },
    {
      sentinels: [
        { host: 'a', port: 26380 },
        { host: 'b', port: 26379 },
      ],
    },
  ],
  [
    { sentinels: ' a:1, redis://b:2,' },
    {
      sentinels: [
        { host: 'a', port: 1 },
        { host: 'b', port: 2 },
      ],
    },
  ],
  [{ sentinels: [{ host: 'a', port: '26380' }] }, { sentinels: [{ host: 'a', port: 26380 }] }],
  [{ tls: { ca: 'CA' } }, { tls: { ca: 'CA' }, sentinelTLS: { ca: 'CA' }, enableTLSForSentinelMode: true }],
  [
    { tls: true, sentinelTLS: false },
    { tls: {}, sentinelTLS: undefined, enableTLSForSentinelMode: true },
  ],
  [{ enableTLSForSentinelMode: true }, { tls: {}, sentinelTLS: undefined, enableTLSForSentinelMode: true }],
])('reads Sentinels with %j', (source, options) => {
  expect(read({ ...sentinel, ...source }).options).toMatchObject(options);
});

it.each([
  [{ cluster: 'a:1, b:2', password: 'pw' }, { password: 'pw' }],
  [{ cluster: 'rediss://:p,w@a:1,b:2' }, { password: 'p,w', tls: {} }],
  [{ cluster: 'redis://:pw@a:1,redis://:pw@b:2' }, { password: 'pw' }],
  [{ cluster: [{ host: 'a' }, 'b:2'], port: 1, tls: true }, { tls: {} }],
  [{ cluster: 'a:1,b:2,password=pw,ssl=true' }, { password: 'pw', tls: {} }],
])('reads the Cluster %j', (source, shared) => {
  expect(read(source).nodes).toEqual([
    { host: 'a', port: 1, ...shared },
    { host: 'b', port: 2, ...shared },
  ]);
});

it('takes the server for a node with cluster: true, and keeps credentials out of the options', () => {
  const credentials = () => ({ password: 'token' });
  expect(read({ url: 'cache:6380', cluster: true, credentials })).toEqual({
    options: at,
    nodes: [at],
    credentials,
  });
});

it.each([
  ['redis-sentinel://:pw@a:26379,b:26379/0#main', "{ sentinels: ['host:26379'], name: 'mymaster' }"],
  ['redis+sentinel://a:26379/main/0', 'sentinelPassword'],
  ['redis://a:1,b:2', "{ cluster: 'host-a:6379,host-b:6379' }"],
  [['a:1', 'b:2'], 'is a list'],
  ['redis-cli -u redis://cache', 'not a Redis URL'],
  ['redis://cache:99999', 'not a Redis URL'],
  ['redis://cache?use_tls=true', "no option or URL parameter 'use_tls'"],
  ['redis://cache?ssl=maybe', 'redis.ssl must be true, false'],
  ['rediss://cache?tls=false', 'two different values for tls'],
  ['redis://cache/1?db=2', 'two different values for db'],
  ['redis://cache?ssl_ca_certs=/no/such/file', 'names no file'],
  ['cache:6380,serviceName=main,password=pw', "'serviceName'"],
  ['cache:6380,password=p,w', 'Put the password last'],
  [{ url: 'redis://:one@cache', password: 'other' }, 'two different values for password'],
  [{ host: 'cache', pasword: 'pw' }, "no option or URL parameter 'pasword'"],
  [{ socket: { host: 'cache', tls: true } }, "'socket'"],
  [{ host: 'cache', credentials: 'token' }, 'must be a function'],
  [{ url: 'redis://:pw@cache', credentials: () => ({}) }, 'takes the place of a password'],
  [{ cluster: 'a:1', db: 2 }, 'only database 0'],
  [{ cluster: 'redis://a:1,rediss://b:2' }, 'ask for TLS and some do not'],
  [{ cluster: 'a:1', ...sentinel }, 'not both'],
  [{ ...sentinel, sentinels: [{ host: undefined, port: 26379 }] }, 'needs sentinels'],
  [{ ...sentinel, sentinels: ['rediss://:pw@a:1'] }, 'sentinelPassword'],
  [{ ...sentinel, tls: {}, enableTLSForSentinelMode: false }, 'two different values for tls'],
])('refuses %j', (source, cause) => {
  expect(() => read(source)).toThrow(cause);
});
