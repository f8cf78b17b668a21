// Nest's default leaves every package out of the bundle. This one takes in ours, with its Lua and dependencies.
module.exports = (options) => ({
  ...options,
  // ioredis is not among them: the build must work both with and without it.
  externals: [/^(@nestjs\/|pg$|rxjs|reflect-metadata$)/],
  output: { ...options.output, libraryTarget: 'commonjs2' },
  resolve: { ...options.resolve, extensionAlias: { '.js': ['.ts', '.js'] } },
  // Types are checked in a step of their own.
  plugins: [],
});
