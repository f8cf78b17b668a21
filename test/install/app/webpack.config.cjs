// Nest's default leaves every package out of the bundle. This one takes in ours, with its Lua and dependencies.
module.exports = (options) => ({
  ...options,
  externals: [/^(@nestjs\/|ioredis$|rxjs|reflect-metadata$)/],
  output: { ...options.output, libraryTarget: 'commonjs2' },
  resolve: { ...options.resolve, extensionAlias: { '.js': ['.ts', '.js'] } },
  // Types are checked in a step of their own.
  plugins: [],
});
