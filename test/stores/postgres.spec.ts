import { join } from 'node:path';
import { usePostgres } from './support/postgres-server.js';
import { describeStore } from './support/store-suite.js';

const server = usePostgres();
describeStore('PostgresLockStore', {
  module: join(__dirname, 'postgres.store.ts'),
  settings: () => ({ source: server().url }),
  restart: () =>
    server()
      .kill()
      .then(() => server().resume()),
});
