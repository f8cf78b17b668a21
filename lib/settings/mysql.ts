import type { ConnectionOptions, Pool, PoolOptions } from 'mysql2';
import type { Pool as PromisePool } from 'mysql2/promise';
import { LockUsageError } from '../errors.js';
import { parseChoice, parseFlag } from '../option-checks.js';
import * as read from './named-settings.js';
import { readSqlSettings, sqlUsage } from './sql.js';
import { readTls, tlsFile } from './tls.js';

/** A URL, mysql2's connection options, or the app's own pool of either kind, whose settings are copied. */
export type MysqlSource = string | (PoolOptions & { url?: string | undefined }) | Pool | PromisePool;

/** Where the server is and how to log in. A pool's other settings are about the app's own queries. */
const COPIED = new Set([
  ...['host', 'port', 'socketPath', 'localAddress', 'stream', 'ssl', 'database', 'connectAttributes'],
  ...['user', 'password', 'password2', 'password3', 'passwordSha1', 'authPlugins', 'authSwitchHandler'],
  ...['insecureAuth', 'enableCleartextPlugin', 'allowPublicKeyRetrieval', 'serverPublicKey'],
]);

/** In MySQL's own clients, these two modes encrypt but trust any certificate. */
const ENCRYPT = { ssl: {}, trustsAny: true };
const VERIFY_CA = { ssl: { rejectUnauthorized: true } };
const VERIFY_IDENTITY = { ssl: { rejectUnauthorized: true, verifyIdentity: true } };
const SSL_MODES: Record<string, read.Settings> = {
  ...{ disabled: { ssl: false }, preferred: ENCRYPT, required: ENCRYPT },
  ...{ verify_ca: VERIFY_CA, verify_identity: VERIFY_IDENTITY },
  // MariaDB's drivers borrow these from PostgreSQL.
  ...{ disable: { ssl: false }, prefer: ENCRYPT, require: ENCRYPT, trust: ENCRYPT },
  ...{ 'verify-ca': VERIFY_CA, 'verify-full': VERIFY_IDENTITY },
};
const usage = sqlUsage('MysqlLockStore', 'mysql');

/** The names of mysql2, and those that MySQL's own clients, JDBC, Prisma and TypeORM have for the same things. */
const names = new read.NamedSettings('MysqlLockStore', {
  host: read.host,
  port: read.port,
  'socketPath socket unix_socket': read.text('socketPath'),
  localAddress: read.text('localAddress'),
  stream: read.callback('stream'),
  'user username': read.text('user'),
  'password password1': read.password('password'),
  password2: read.password('password2'),
  password3: read.password('password3'),
  'database dbname db': read.text('database'),
  insecureAuth: read.flag('insecureAuth'),
  enableCleartextPlugin: read.flag('enableCleartextPlugin'),
  allowPublicKeyRetrieval: read.flag('allowPublicKeyRetrieval'),
  ...read.unchanged('passwordSha1 authPlugins authSwitchHandler serverPublicKey connectAttributes'),

  // 'Amazon RDS' names the certificates that come with mysql2.
  'ssl tls useSSL': (value, label) => ({ ssl: value === 'Amazon RDS' ? value : readTls(value, label) }),
  requireSSL: (value, label) => (parseFlag(label, value) ? { ssl: {} } : {}),
  verifyServerCertificate: (value, label) => (parseFlag(label, value) ? VERIFY_CA : { trustsAny: true }),
  'ssl-mode': (value, label) => SSL_MODES[parseChoice(label, value, Object.keys(SSL_MODES))] as read.Settings,
  sslaccept: (value, label) =>
    parseChoice(label, value, ['strict', 'accept_invalid_certs']) === 'strict'
      ? VERIFY_IDENTITY
      : { ssl: { rejectUnauthorized: false } },
  'ssl-ca sslrootcert': tlsFile('ssl', 'ca'),
  'ssl-cert': tlsFile('ssl', 'cert'),
  'ssl-key': tlsFile('ssl', 'key'),

  [`autoReconnect bigNumberStrings characterEncoding charset charsetNumber collation compress connectionLimit
    connectTimeout dateStrings debug decimalNumbers disableEval enableKeepAlive encoding flags gracefulEnd
    idleTimeout infileStreamFactory jsonStrings keepAliveInitialDelay loc maxAllowedPacket maxIdle
    maxPreparedStatements multipleStatements namedPlaceholders nestTables noBackslashEscapes parseTime pipelining
    pool pool_timeout Promise queryFormat queueLimit reconnect resetOnRelease rowsAsArray serverTimezone
    serverVersion socket_timeout stringifyObjects supportBigNumbers timezone trace typeCast useUnicode
    waitForConnections`]: read.notForLocks,
});

/** Gives the address and the login. */
export function readMysqlSettings(source: MysqlSource | undefined): ConnectionOptions {
  // By shape, since the pool may come from another copy of mysql2.
  if (read.isObject(source) && 'getConnection' in source) return copyOf(source as unknown as Pool);
  if (read.isObject(source) && 'query' in source) throw new LockUsageError(usage);
  const schemes = ['mysql', 'mysql2', 'mariadb'];
  const { trustsAny, ...options } = readSqlSettings(source, { schemes, names, usage });
  if (!options.host && !options.socketPath && !options.stream) throw new LockUsageError(usage);
  if (!read.isObject(options.ssl)) return options;

  const { cert, ...ssl } = options.ssl;
  // Prisma's sslcert is the authority. A client's own certificate would come with its key.
  if (cert) ssl[ssl.key || ssl.ca ? 'cert' : 'ca'] = cert;
  ssl.rejectUnauthorized ??= !trustsAny || ssl.ca !== undefined;
  return { ...options, ssl };
}

function copyOf(pool: Pool | PromisePool): ConnectionOptions {
  const { connectionConfig } = ('pool' in pool ? pool.pool : pool).config as { connectionConfig: object };
  return Object.fromEntries(Object.entries(connectionConfig).filter(([name]) => COPIED.has(name)));
}
