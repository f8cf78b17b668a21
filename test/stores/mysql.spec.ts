import { join } from 'node:path';
import { useMysql } from './support/mysql-server.js';
import { describeStore } from './support/store-suite.js';

const server = useMysql();
describeStore('MysqlLockStore', {
  module: join(__dirname, 'mysql.store.ts'),
  settings: () => ({ source: server().url }),
  restart: () =>
    server()
      .kill()
      .then(() => server().resume()),
});
