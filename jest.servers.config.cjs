// For the suites that need more than Redis. Each spec gets its own programs as it loads.
module.exports = {
  ...require('./jest.config.cjs'),
  testRegex: '/test/(stores|integrations)/.*\\.spec\\.ts$',
  testPathIgnorePatterns: [],
  testTimeout: 60_000,
  // One spec at a time, so that two installations never race.
  maxWorkers: 1,
};
