import { readFileSync } from 'node:fs';
import { PassThrough } from 'node:stream';
import { Pool } from 'pg';
import { readEtcdSettings } from '../../lib/settings/etcd.js';
import { readMysqlSettings } from '../../lib/settings/mysql.js';
import { readPostgresSettings } from '../../lib/settings/postgres.js';
import { readZookeeperSettings } from '../../lib/settings/zookeeper.js';

const login = { host: 'db', user: 'app', password: 'pw', database: 'shop' };
const stream = () => new PassThrough();
/** Any file serves, since nothing connects. */
const [file, content] = [__filename, readFileSync(__filename, 'utf8')];

describe('PostgreSQL', () => {
  const url = 'postgres://app:pw@db/shop';

  it.each([
    [`"${url}"`, login],
    ['jdbc:postgresql://db:5433/shop?user=app&password=pw&ssl=true', { ...login, port: 5433, ssl: {} }],
    [`${url}?schema=public&connection_limit=5`, login],
    [`${url}?ssl=false`, { ...login, ssl: false }],
    [`${url}?sslmode=disable`, { ...login, ssl: false }],
    [`${url}?ssl-mode=VERIFY-FULL`, { ...login, ssl: { rejectUnauthorized: true } }],
    [`${url}?sslaccept=strict`, { ...login, ssl: { rejectUnauthorized: true } }],
    [`${url}?sslmode=require&uselibpqcompat=true`, { ...login, ssl: { rejectUnauthorized: false } }],
    [`${url}?sslmode=verify-full&sslrootcert=system`, { ...login, ssl: { rejectUnauthorized: true } }],
    [`${url}?sslcert=${file}&sslkey=${file}`, { ...login, ssl: { cert: content, key: content } }],
    [`${url}?channel_binding=require`, { ...login, ssl: {}, enableChannelBinding: true }],
    [`${url}?options=-c+role%3Dapp`, { ...login, options: '-c role=app' }],
    ['postgres://db?dbname=shop&user=me@corp&password=a+b', { ...login, user: 'me@corp', password: 'a+b' }],
    ['postgres://app:pw@localhost/shop?host=/cloudsql/a:b:c', { ...login, host: '/cloudsql/a:b:c' }],
    ['postgres://app:pw@%2Frun%2Fpostgresql/shop', { ...login, host: '/run/postgresql' }],
    ['postgres:///shop', { database: 'shop' }],
    [{ connectionString: 'postgres://app@db/shop', password: 'pw', max: 10 }, login],
    [
      { url: `${url}?sslmode=verify-full`, ssl: { ca: 'CA' } },
      { ...login, ssl: { ca: 'CA', rejectUnauthorized: true } },
    ],
    [
      { host: 'db', username: 'app', password: 'pw', database: 'shop', ssl: 'false' },
      { ...login, ssl: false },
    ],
    [
      { stream, password: stream },
      { stream, password: stream },
    ],
    [new Pool(login).options, login],
  ])('reads form %#', (source, config) => {
    expect(readPostgresSettings(source as string).config).toEqual({
      ...config,
      fallback_application_name: 'distributed-lock',
    });
  });

  it('knows a pooler by its URL', () => {
    expect([url, `${url}?pgbouncer=true`].map((each) => readPostgresSettings(each).pooled)).toEqual([
      false,
      true,
    ]);
  });

  it.each([
    ['postgres://app:p@ss#1@host/db', 'percent-encoded'],
    ['postgres://app:123#abc@host/db', 'percent-encoded'],
    ['postgres://app:123/abc@host/db', 'percent-encoded'],
    ['postgres://app:123?abc@host/db', 'percent-encoded'],
    [{ connectionString: 'postgres://app:123#abc@host/db' }, 'percent-encoded'],
    [new Pool({ connectionString: 'postgres://app:123#abc@host/db' }), 'percent-encoded'],
    ['postgres://a:5432,b:5432/shop?target_session_attrs=read-write', 'the one primary'],
    ['host=db dbname=shop', 'needs a URL such as postgres://'],
    [`${url}?sslmode=requierd`, 'must be one of: disable'],
    [`${url}?sslmode=disable&ssl=true`, 'two different values for ssl'],
    [`${url}?sslrootcert=/no/such/file`, 'ENOENT'],
    [`${url}?gssencmode=require`, 'must be one of: disable, prefer'],
    [`${url}?target_session_attrs=standby`, 'must be one of'],
    [`${url}?sslcrl=list`, "no option or URL parameter 'sslcrl'"],
    [{ url: `${url}?sslmode=verify-full`, ssl: { rejectUnauthorized: false } }, 'two different values'],
    [{ url, database: 'other' }, 'two different values for database'],
    [{ host: 'db:5432' }, 'more than a host'],
    [{ host: undefined, user: 'app' }, 'needs a URL such as'],
  ])('refuses form %#', (source, cause) => {
    expect(() => readPostgresSettings(source as string)).toThrow(cause);
  });
});

describe('MySQL', () => {
  const url = 'mysql://app:pw@db/shop';
  const verified = { rejectUnauthorized: true };

  it.each([
    ['ssl-mode=REQUIRED', { rejectUnauthorized: false }],
    ['sslMode=preferred', { rejectUnauthorized: false }],
    [`ssl-mode=REQUIRED&ssl-ca=${file}`, { ...verified, ca: content }],
    ['ssl_mode=VERIFY_CA', verified],
    ['sslmode=verify-full', { ...verified, verifyIdentity: true }],
    [`sslaccept=strict&sslcert=${file}`, { ...verified, verifyIdentity: true, ca: content }],
    [`ssl-cert=${file}&ssl-key=${file}`, { ...verified, cert: content, key: content }],
    ['sslaccept=accept_invalid_certs', { rejectUnauthorized: false }],
    ['ssl={"rejectUnauthorized":true}', verified],
    ['ssl=true', verified],
    ['useSSL=true&verifyServerCertificate=false', { rejectUnauthorized: false }],
    ['ssl=Amazon+RDS', 'Amazon RDS'],
    ['useSSL=false&serverTimezone=UTC', false],
    ['ssl-mode=DISABLED', false],
  ])('reads TLS parameters %#', (parameters, ssl) => {
    expect(readMysqlSettings(`${url}?${parameters}`)).toEqual({ ...login, ssl });
  });

  it.each([
    [`'${url}'`, login],
    ['jdbc:mariadb://db/shop?user=app&password=007', { ...login, password: '007' }],
    [
      'mysql://app@/shop?socket=/run/mysqld.sock',
      { user: 'app', database: 'shop', socketPath: '/run/mysqld.sock' },
    ],
    [{ uri: 'mysql://db/shop', username: 'app', password: 'pw', connectionLimit: 5 }, login],
    [
      { stream, user: 'app' },
      { stream, user: 'app' },
    ],
  ])('reads form %#', (source, options) => {
    expect(readMysqlSettings(source)).toEqual(options);
  });

  it.each([
    ['mysql://app:123#abc@host/db', 'percent-encoded'],
    ['mysql://a,b/shop', 'the one primary'],
    [`${url}?ssl-mode=STRICT`, 'must be one of: disabled'],
    [`${url}?tlsVersions=TLSv1.3`, "no option or URL parameter 'tlsVersions'"],
    [{ url: `${url}?ssl-mode=REQUIRED`, ssl: false }, 'two different values for ssl'],
    [{ stream: stream() }, 'must be a function'],
    ['mysql://app:pw@/shop', 'needs a URL such as mysql://'],
  ])('refuses form %#', (source, cause) => {
    expect(() => readMysqlSettings(source as string)).toThrow(cause);
  });
});

describe('etcd', () => {
  it.each([
    ['"a,b:1"', {}, { endpoints: ['http://a:2379', 'http://b:1'] }],
    [' HTTP://a:1/ , b:2/,', {}, { endpoints: ['http://a:1', 'http://b:2'] }],
    ['https://a:1,b:2', {}, { endpoints: ['https://a:1', 'https://b:2'] }],
    [
      ['[::1]', 'https://proxy'],
      { tls: true },
      { endpoints: ['https://[::1]:2379', 'https://proxy'], tls: {} },
    ],
    ['http://app:1,2@a:1', {}, { endpoints: ['http://a:1'], user: { name: 'app', password: '1,2' } }],
    [
      'app@a:1',
      { password: 'pw', tls: 'false' },
      { endpoints: ['http://a:1'], user: { name: 'app', password: 'pw' } },
    ],
  ])('reads %j with %j', (endpoints, options, settings) => {
    expect(readEtcdSettings(endpoints, options as object)).toEqual(settings);
  });

  it.each([
    ['http://app:123#abc@a', {}, 'percent-encoded'],
    ['http://a?tls=true', {}, 'must be written as'],
    ['https://a', { tls: false }, 'must not be false'],
    ['http://one:pw@a,http://other:pw@b', {}, 'two different values for username'],
  ])('refuses %j with %j', (endpoints, options, cause) => {
    expect(() => readEtcdSettings(endpoints, options)).toThrow(cause);
  });
});

describe('ZooKeeper', () => {
  it('reads a quoted list with a chroot', () => {
    expect(readZookeeperSettings('"zk://a, b:1/apps/shop/"', {})).toEqual({
      servers: ['a:2181', 'b:1'],
      chroot: '/apps/shop',
      credentials: [],
    });
  });

  it.each(['a:2181/?ssl=true', 'zks://a:2281', 'app:123/x@a:2181'])('refuses %j', (source) => {
    expect(() => readZookeeperSettings(source, {})).toThrow('the client has no TLS');
  });
});
