// Writes the public API of each entry point to api/, from the build. With --check it only compares.
// Either way it fails if a signature uses a type that users cannot import.
import { mkdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { CompilerState, Extractor, ExtractorConfig } from '@microsoft/api-extractor';

/** Not types, but what Nest's ConfigurableModuleBuilder makes for our modules to extend. */
const MODULE_BASES = ['ConfigurableModuleClass', 'definition'];

const root = fileURLToPath(new URL('../..', import.meta.url));
const manifestFile = join(root, 'package.json');
const entries = Object.entries(JSON.parse(readFileSync(manifestFile, 'utf8')).exports)
  .filter(([, target]) => target.require)
  .map(([path, target]) => ({
    name: path === '.' ? 'index' : basename(path),
    file: join(root, target.require.replace(/\.js$/, '.d.ts')),
  }));
const files = entries.map(({ file }) => file);
const compilerOptions = { module: 'nodenext', target: 'es2022', types: ['node'], skipLibCheck: true };

const configs = entries.map(({ name, file }) =>
  ExtractorConfig.prepare({
    packageJsonFullPath: manifestFile,
    configObject: {
      projectFolder: root,
      mainEntryPointFilePath: file,
      newlineKind: 'lf',
      compiler: { overrideTsconfig: { compilerOptions, files } },
      apiReport: {
        enabled: true,
        reportFileName: name,
        reportFolder: join(root, 'api'),
        reportTempFolder: join(root, '.cache/api'),
        includeForgottenExports: true,
      },
      messages: { extractorMessageReporting: { 'ae-forgotten-export': { logLevel: 'error' } } },
    },
  }),
);

mkdirSync(join(root, 'api'), { recursive: true });
const check = process.argv.includes('--check');
const compilerState = CompilerState.create(configs[0], { additionalEntryPoints: files });
const checker = compilerState.program.getTypeChecker();

function exportsOf(entryName) {
  const source = compilerState.program.getSourceFile(entries.find(({ name }) => name === entryName).file);
  return checker.getExportsOfModule(checker.getSymbolAtLocation(source)).map(({ name }) => name);
}

for (const [index, config] of configs.entries()) {
  // An entry point need not repeat the types of the root, or of /core if it works without Nest.
  const shared = exportsOf(files[index].includes(join('dist', 'cjs', 'lib')) ? 'core' : 'index');
  const messageCallback = (message) => {
    const [, type] = /^The symbol "(\w+?)(?:_\d+)?" needs to be exported/.exec(message.text) ?? [];
    if (shared.includes(type) || MODULE_BASES.includes(type)) message.logLevel = 'none';
  };
  const { succeeded } = Extractor.invoke(config, { compilerState, localBuild: !check, messageCallback });
  if (succeeded) continue;
  console.error(`api/${basename(config.reportFilePath)}: export the types named above, and run: npm run api`);
  process.exitCode = 1;
}
