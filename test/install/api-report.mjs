// Writes the public API of each entry point to api/, from the build. With --check it only compares.
import { mkdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { CompilerState, Extractor, ExtractorConfig } from '@microsoft/api-extractor';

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
        // A type that a signature uses is part of the API, even if it cannot be imported.
        includeForgottenExports: true,
      },
    },
  }),
);

mkdirSync(join(root, 'api'), { recursive: true });
const check = process.argv.includes('--check');
const compilerState = CompilerState.create(configs[0], { additionalEntryPoints: files });
for (const config of configs) {
  const { succeeded } = Extractor.invoke(config, { compilerState, localBuild: !check });
  if (succeeded) continue;
  console.error(`api/${basename(config.reportFilePath)} does not match the code. Run: npm run api`);
  process.exitCode = 1;
}
