import pg, { type ClientConfig, type Pool } from 'pg';
import { LockUsageError, toError } from '../errors.js';
import { parseChoice } from '../option-checks.js';
import { readUrls } from './connection-url.js';
import * as read from './named-settings.js';
import { readSqlSettings, sqlUsage } from './sql.js';
import { readTls } from './tls.js';

/** A URL, pg's connection options, or the app's own pool, whose settings are copied. */
export type PostgresSource = string | (ClientConfig & { url?: string | undefined }) | Pool;

const SSL_MODES = ['disable', 'allow', 'prefer', 'require', 'verify-ca', 'verify-full', 'no-verify'];
const usage = sqlUsage('PostgresLockStore', 'postgres');

/** For the TLS parameters whose meaning pg decides, so that the store and the app's queries agree on it. */
const forPg =
  (name: string): read.Reader =>
  (value, label) => ({ forPg: read.text(name)(value, label) });

/** The names of pg and libpq, and those that JDBC, Prisma and TypeORM have for the same things. */
const names = new read.NamedSettings('PostgresLockStore', {
  host: read.host,
  port: read.port,
  stream: read.callback('stream'),
  'user username': read.text('user'),
  password: (value, label) =>
    typeof value === 'function' ? { password: value } : read.password('password')(value, label),
  'database dbname db': read.text('database'),
  options: read.text('options'),
  application_name: read.text('application_name'),
  fallback_application_name: read.text('fallback_application_name'),
  keepAlive: read.flag('keepAlive'),
  keepAliveInitialDelayMillis: read.count('keepAliveInitialDelayMillis'),
  pgbouncer: read.flag('pgbouncer'),
  target_session_attrs: (value, label) => (parseChoice(label, value, ['read-write', 'primary', 'any']), {}),

  'ssl tls': (value, label) => ({ ssl: readTls(value, label) }),
  sslmode: (value, label) => {
    const sslmode = parseChoice(label, value, SSL_MODES);
    // So that an ssl option that turns the check off is seen to contradict the mode.
    return { forPg: { sslmode }, ...(sslmode.startsWith('verify') && { ssl: { rejectUnauthorized: true } }) };
  },
  sslrootcert: (value, label) => (value === 'system' ? { ssl: {} } : forPg('sslrootcert')(value, label)),
  sslcert: forPg('sslcert'),
  sslkey: forPg('sslkey'),
  uselibpqcompat: forPg('uselibpqcompat'),
  sslpassword: (value, label) => ({ ssl: read.password('passphrase')(value, label) }),
  sslaccept: (value, label) => ({
    ssl: { rejectUnauthorized: parseChoice(label, value, ['strict', 'accept_invalid_certs']) === 'strict' },
  }),
  sslnegotiation: (value, label) =>
    parseChoice(label, value, ['postgres', 'direct']) === 'direct'
      ? { sslnegotiation: 'direct', ssl: {} }
      : {},
  enableChannelBinding: read.flag('enableChannelBinding'),
  channel_binding: (value, label) => {
    const binding = parseChoice(label, value, ['disable', 'prefer', 'require']);
    return { enableChannelBinding: binding !== 'disable', ...(binding === 'require' && { ssl: {} }) };
  },
  gssencmode: (value, label) => (parseChoice(label, value, ['disable', 'prefer']), {}),

  [`allowExitOnIdle binary Client client_encoding connect_timeout connection_limit connectionTimeoutMillis
    currentSchema idle_in_transaction_session_timeout idleTimeoutMillis keepalives keepalives_count
    keepalives_idle keepalives_interval lock_timeout log max maxLifetimeSeconds maxUses min onConnect
    pool_timeout poolSize Promise query_timeout schema search_path socket_timeout statement_cache_size
    statement_timeout supa timezone types verify`]: read.notForLocks,
});

export interface PostgresSettings {
  readonly config: ClientConfig;
  /** The URL says that it leads to a transaction pooler, which cannot serve LISTEN. */
  readonly pooled: boolean;
}

export function readPostgresSettings(source: PostgresSource | undefined): PostgresSettings {
  // By shape, since the pool may come from another copy of pg.
  const isPool = read.isObject(source) && 'totalCount' in source;
  if (!isPool && read.isObject(source) && 'query' in source) throw new LockUsageError(usage);
  const { pgbouncer, ...config } = isPool ? copyOf(source as unknown as Pool) : readTyped(source);
  return { config: { fallback_application_name: 'distributed-lock', ...config }, pooled: pgbouncer === true };
}

/** The pool's URL is left for pg to read, so that locks go where the app's queries go. */
function copyOf({ options }: Pool): read.Settings {
  // It is still refused if pg would dial a part of its password.
  readUrls(options.connectionString ?? '', usage);
  // A pool hides its password from a spread.
  return { ...options, password: options.password };
}

function readTyped(source: unknown): read.Settings {
  const { forPg, ...config } = readSqlSettings(source, { schemes: ['postgres', 'postgresql'], names, usage });
  // `postgres:///database` is libpq's way to name the local server.
  const isLocalUrl = (!read.isObject(source) || source.url || source.connectionString) && config.database;
  if (!config.host && !config.stream && !isLocalUrl) throw new LockUsageError(usage);
  return forPg ? withTlsParameters(config, forPg as Record<string, string>) : config;
}

function withTlsParameters(config: read.Settings, parameters: Record<string, string>): read.Settings {
  let ssl: unknown;
  try {
    // It never connects: it only holds the settings as pg reads them.
    ({ ssl } = new pg.Client({
      connectionString: `postgres://host/?${new URLSearchParams(parameters).toString()}`,
    }));
  } catch (error) {
    throw new LockUsageError(`PostgresLockStore cannot use its TLS parameters: ${toError(error).message}`);
  }
  const speaksOfTls = Object.keys(parameters).some((name) => name.startsWith('ssl'));
  if (!speaksOfTls) return config;
  if (ssl && read.isObject(config.ssl)) return { ...config, ssl: { ...readTls(ssl, 'ssl'), ...config.ssl } };
  return names.combine(config, { ssl: readTls(ssl, 'ssl') });
}
