const { readFileSync } = require('node:fs');
const { availableParallelism } = require('node:os');
const { sourceEntries } = require('./test/support/source-entries.cjs');

module.exports = {
  roots: ['<rootDir>/test'],
  testRegex: '\\.spec\\.ts$',
  // These suites need more than Redis, and have commands of their own.
  testPathIgnorePatterns: ['/test/stores/', '/test/integrations/'],
  testTimeout: 30_000,
  maxConcurrency: 4,
  // Much of the time is spent waiting for leases and servers. With more workers, tests that watch deadlines starve.
  maxWorkers: Math.min(8, availableParallelism() + 1),
  testSequencer: '<rootDir>/test/support/sequencer.cjs',
  globalSetup: '<rootDir>/test/support/global-setup.cjs',
  // Nest 12 ships ES modules only, so it is compiled along with the tests.
  transform: { '\\.[jt]s$': ['@swc/jest', JSON.parse(readFileSync(`${__dirname}/.swcrc`, 'utf8'))] },
  transformIgnorePatterns: ['/node_modules/(?!@nestjs/|@fastify/middie/|path-to-regexp/)'],
  moduleNameMapper: {
    ...Object.fromEntries(Object.entries(sourceEntries).map(([name, file]) => [`^${name}$`, file])),
    '^(\\.{1,2}/.*)\\.js$': '$1',
  },
};
