import { createRequire } from 'node:module';

const { sourceEntries } = createRequire(import.meta.url)('../../support/source-entries.cjs');

export default {
  esbuild: {
    target: 'es2022',
    tsconfigRaw: { compilerOptions: { experimentalDecorators: true, useDefineForClassFields: false } },
  },
  resolve: {
    alias: Object.entries(sourceEntries).map(([name, replacement]) => ({
      find: new RegExp(`^${name}$`),
      replacement,
    })),
  },
  test: { globals: true },
};
