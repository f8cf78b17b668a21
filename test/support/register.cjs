// Lets a child process run TypeScript from the source: node --require ./test/support/register.cjs file.ts
const Module = require('node:module');
const { compile } = require('./compile.cjs');
const { sourceEntries } = require('./source-entries.cjs');

Module._extensions['.ts'] = (module, file) => module._compile(compile(file), file);

const resolve = Module._resolveFilename;
Module._resolveFilename = function (request, parent, ...rest) {
  const fromSource = parent?.filename?.endsWith('.ts') && request.startsWith('.');
  return (
    sourceEntries[request] ??
    resolve.call(this, fromSource ? request.replace(/\.js$/, '') : request, parent, ...rest)
  );
};
