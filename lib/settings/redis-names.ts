import { parseChoice } from '../option-checks.js';
import * as read from './named-settings.js';
import { readTls, tlsFile } from './tls.js';

const tls =
  (name: string): read.Reader =>
  (value, label) => ({
    [name]:
      typeof value === 'string' && /^RedisCloud/.test(value) ? { profile: value } : readTls(value, label),
  });

/** The names of ioredis, and those that node-redis, redis-py and StackExchange.Redis have for the same things. */
export const REDIS_NAMES = new read.NamedSettings('redis', {
  host: read.host,
  port: read.port,
  path: read.text('path'),
  family: read.count('family', 0, 6),
  'username user': read.text('username'),
  'password pass auth_pass': read.password('password'),
  'db database defaultDatabase': (value, label) => read.count('db')(value, `${label}, the database,`),
  keyPrefix: (value, label) => ({ keyPrefix: read.textOf(value, label) }),
  'connectionName clientName': read.text('connectionName'),
  keepAlive: read.count('keepAlive'),

  'tls ssl': tls('tls'),
  ssl_cert_reqs: (value, label) => {
    const check = parseChoice(label, value, ['required', 'cert_required', 'none', 'cert_none']);
    return { tls: { rejectUnauthorized: check.endsWith('required') } };
  },
  ssl_ca_certs: tlsFile('tls', 'ca'),
  ssl_certfile: tlsFile('tls', 'cert'),
  ssl_keyfile: tlsFile('tls', 'key'),
  sslHost: (value, label) => ({ tls: read.text('servername')(value, label) }),

  name: read.text('name'),
  sentinelUsername: read.text('sentinelUsername'),
  sentinelPassword: read.password('sentinelPassword'),
  sentinelTLS: tls('sentinelTLS'),
  enableTLSForSentinelMode: read.flag('enableTLSForSentinelMode'),
  updateSentinels: read.flag('updateSentinels'),
  sentinelMaxConnections: read.count('sentinelMaxConnections', 1),
  ...read.unchanged('sentinels natMap Connector'),

  [`abortConnect allowAdmin asyncTimeout autoPipeliningIgnoredCommands autoResendUnfulfilledCommands
    autoResubscribe blockingTimeout blockingTimeoutGrace clientInfoTag commandQueue commandTimeout connectRetry
    connectTimeout disableClientInfo disconnectTimeout enableAutoPipelining enableOfflineQueue enableReadyCheck
    failoverDetector himportFieldsets lazyConnect maintEndpointType maintNotifications maintRelaxedCommandTimeout
    maintRelaxedSocketTimeout maxLoadingRetryTime maxRetriesPerRequest monitor noDelay offlineQueue
    preferredSlaves protocol readOnly reconnectOnError replyMapping retryStrategy role scripts
    sentinelCommandTimeout sentinelReconnectStrategy sentinelRetryStrategy showFriendlyErrorStack socketTimeout
    stringNumbers syncTimeout timeout`]: read.notForLocks,
});
