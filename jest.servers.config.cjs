// For the suites that need more than Redis. Each spec gets its own programs as it loads.
module.exports = {
  ...require('./jest.config.cjs'),
  testRegex: '/test/(stores|integrations)/.*\\.spec\\.ts$',
  testPathIgnorePatterns: [],
  testTimeout: 60_000,
  // Each has servers of its own, and some need a whole core at times.
  maxWorkers: 2,
};
