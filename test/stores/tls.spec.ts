import { inspect } from 'node:util';
import { Test } from '@nestjs/testing';
import fc from 'fast-check';
import {
  DistributedLockModule,
  LockEngine,
  LockService,
  type LockStore,
  RedisLockStore,
} from 'nestjs-distributed-lock';
import { EtcdLockStore } from 'nestjs-distributed-lock/etcd';
import { MysqlLockStore } from 'nestjs-distributed-lock/mysql';
import { PostgresLockStore } from 'nestjs-distributed-lock/postgres';
import { passwords, PIECES } from '../support/passwords.js';
import { RedisServer } from '../support/redis-server.js';
import { freePort } from '../support/server-process.js';
import { until } from '../support/wait.js';
import { EtcdServer } from './etcd/etcd-server.js';
import { useCertificate } from './support/certificate.js';
import { useMysql } from './support/mysql-server.js';
import { usePostgres } from './support/postgres-server.js';

const { cert, key, ca } = useCertificate();

/** Takes a lock. Gives 'works', or the message of the failure. */
async function outcomeOf(store: LockStore) {
  const engine = new LockEngine({ store });
  try {
    return await engine.withLock('k', () => 'works', { wait: '5s' });
  } catch (error) {
    return error.message;
  } finally {
    await engine.close();
  }
}

/** Logs in with wrong passwords, and reads the errors, the events and the app's log. */
async function expectNoPasswordShown(storeWith: (encodedPassword: string) => LockStore) {
  for (const password of fc.sample(passwords, { seed: 18, numRuns: 5 })) {
    const [lines, seen] = [[], []];
    const write = (...line) => lines.push(line);
    const store = storeWith(encodeURIComponent(password));
    const app = await Test.createTestingModule({ imports: [DistributedLockModule.forRoot({ store })] })
      .setLogger({ log: () => undefined, warn: write, error: write })
      .compile();
    try {
      app.get(LockService).events$.subscribe((event) => seen.push(event));
      await app.init();
      const error = await app
        .get(LockService)
        .acquire('k')
        .catch((thrown) => thrown);
      expect(error.code).toBe('LOCK_UNAVAILABLE');
      await until(() => lines.length > 0);
      // A port or a line number could be the digits of a password.
      const shown = inspect([error, seen, lines, store], { depth: 9 }).replace(/\d{5,}|\d\.\d+/g, '');
      expect(shown).not.toMatch(PIECES);
    } finally {
      await app.close();
    }
  }
}

describe('Redis', () => {
  let server: RedisServer;
  let secure: string;
  beforeAll(async () => {
    const port = String(await freePort());
    const files = ['--tls-cert-file', cert, '--tls-key-file', key];
    server = await RedisServer.start('--tls-port', port, ...files, '--tls-auth-clients', 'no');
    await server.client.acl('SETUSER', 'app', 'on', '>ab+cd=', '~*', '&*', '+@all');
    secure = `127.0.0.1:${port}`;
  });
  afterAll(() => server.stop());

  it.concurrent.each([
    ['rediss://', () => `rediss://${secure}?ssl_ca_certs=${cert}`],
    ['?ssl=true', () => ({ url: `redis://${secure}?ssl=true`, tls: { ca } })],
    ['?ssl_cert_reqs=none', () => `rediss://${secure}?ssl_cert_reqs=none`],
    ["Azure's form", () => ({ url: `${secure},user=app,password=ab+cd=,ssl=True`, tls: { ca } })],
    ['?tls=false', () => `${server.url}?tls=false&username=app&password=ab+cd=`],
  ])('connects with %s', async (_, source) => {
    expect(await outcomeOf(new RedisLockStore(source()))).toBe('works');
  });

  it('refuses an unknown certificate', async () => {
    expect(await outcomeOf(new RedisLockStore(`redis://${secure}?ssl=true`))).toMatch(/self.signed/);
  });

  it('uses the database of a parameter', async () => {
    const engine = new LockEngine({ redis: `${server.url}?database=2` });
    await engine.withLock('k', async () => expect(await server.client.info('keyspace')).toContain('db2:'));
    await engine.close();
  });

  it('shows no password', () =>
    expectNoPasswordShown((password) => new RedisLockStore(server.url.replace('//', `//app:${password}@`))));
});

describe('PostgreSQL', () => {
  const secure = usePostgres('ssl=on', `ssl_cert_file=${cert}`, `ssl_key_file=${key}`);
  const plain = usePostgres();
  // From here on the server takes nothing but TLS, so a form that works has used it.
  beforeAll(async () => {
    const [{ hba_file: file }] = await secure().query('SHOW hba_file');
    await secure().query(`COPY (SELECT 'hostssl all all 127.0.0.1/32 password') TO '${file}'`);
    await secure().kill();
    await secure().resume();
  });

  it.concurrent.each([
    ['sslmode=verify-full', (url) => `"${url}?sslmode=verify-full&sslrootcert=${cert}"`],
    ['sslmode and an ssl option', (url) => ({ connectionString: `${url}?sslmode=verify-full`, ssl: { ca } })],
    ["libpq's require", (url) => `${url}?sslmode=require&uselibpqcompat=true`],
    ['sslaccept', (url) => `${url}?sslaccept=accept_invalid_certs&schema=public`],
    ['a JDBC URL', (url) => `jdbc:${url}?ssl=true&sslrootcert=${cert}`],
  ])('connects with %s', async (_, source) => {
    expect(await outcomeOf(new PostgresLockStore(source(secure().url)))).toBe('works');
  });

  it.concurrent.each([
    ['an unknown certificate', () => `${secure().url}?sslaccept=strict`, /self.signed.*TLS is on/],
    ['plain text where TLS is needed', () => secure().url, /TLS is off.*sslmode=verify-full/],
    ['TLS where there is none', () => `${plain().url}?ssl=true`, /TLS is on/],
  ])('names the cause for %s', async (_, source, cause) => {
    expect(await outcomeOf(new PostgresLockStore(source()))).toMatch(cause);
  });

  it('shows no password', () =>
    expectNoPasswordShown((password) => new PostgresLockStore(plain().url.replace('secret', password))));
});

describe('MySQL', () => {
  const secure = useMysql(`--ssl-cert=${cert}`, `--ssl-key=${key}`, '--require-secure-transport=ON');
  // MySQL 8.4 and later cannot be started with --skip-ssl.
  const plain = useMysql(...(process.env.MYSQL_FLAVOR ? ['--tls-version='] : ['--skip-ssl']));

  it.concurrent.each([
    ['ssl-mode=REQUIRED', (url) => `${url}&ssl-mode=REQUIRED`],
    ['ssl-mode=VERIFY_IDENTITY', (url) => `${url}&ssl-mode=VERIFY_IDENTITY&ssl-ca=${cert}`],
    ['sslaccept=strict', (url) => `${url}&sslaccept=strict&sslcert=${cert}`],
    ['ssl=true and an ssl option', (url) => ({ uri: `${url}&ssl=true`, ssl: { ca } })],
    ['a JDBC URL', (url) => `jdbc:${url}&useSSL=true&verifyServerCertificate=false`],
  ])('connects with %s', async (_, source) => {
    expect(await outcomeOf(new MysqlLockStore(source(secure().url)))).toBe('works');
  });

  it.concurrent.each([
    ['an unknown certificate', () => `${secure().url}&sslaccept=strict`, /self.signed.*TLS is on/],
    ['plain text where TLS is needed', () => secure().url, /TLS is off.*ssl-mode=/],
    ['TLS where there is none', () => `${plain().url}&ssl-mode=REQUIRED`, /TLS is on/],
  ])('names the cause for %s', async (_, source, cause) => {
    expect(await outcomeOf(new MysqlLockStore(source()))).toMatch(cause);
  });

  it('shows no password', () =>
    expectNoPasswordShown((password) => new MysqlLockStore(plain().url.replace('secret', password))));
});

describe('etcd', () => {
  let secure: EtcdServer;
  let plain: EtcdServer;
  beforeAll(async () => {
    [[secure], [plain]] = [await EtcdServer.plan(), await EtcdServer.plan()];
    secure.scheme = 'https';
    secure.flags.push(`--cert-file=${cert}`, `--key-file=${key}`);
    await Promise.all([secure.resume(), plain.resume()]);
  });
  afterAll(() => Promise.all([secure.stop(), plain.stop()]));

  it.concurrent.each([
    ['plain text on the TLS port', () => `http://127.0.0.1:${secure.port}`, /TLS is off.*https:/],
    ['TLS on the plain port', () => `https://127.0.0.1:${plain.port}`, /TLS is on/],
  ])('names the cause for %s', async (_, source, cause) => {
    expect(await outcomeOf(new EtcdLockStore(source()))).toMatch(cause);
  });
});
