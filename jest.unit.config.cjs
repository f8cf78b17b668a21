// The quick loop: the specs that need no server, no other process and little waiting.
module.exports = {
  ...require('./jest.config.cjs'),
  testRegex: [
    'engine/(closing|passing-on|permits|release-scopes|results|waiting)',
    'keys/.*',
    'settings/.*',
    'rules/waiting',
    'jobs/(expressions|leader|timetable)',
    'nest/(binding|observables|other-decorators|run-once|unit-tests)',
    'contract/memory',
    'chaos/checker',
  ].map((specs) => `/test/${specs}\\.spec\\.ts$`),
  globalSetup: '<rootDir>/test/support/unit-setup.cjs',
  maxWorkers: 3,
};
