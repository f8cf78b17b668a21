import assert from 'node:assert/strict';
import { cpSync, existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import type { Combination } from './combinations.js';
import { root, run } from './run.js';

const BUILDERS = {
  tsc: { packages: [], command: ['tsc'] },
  swc: {
    packages: ['@swc/cli', '@swc/core'],
    command: ['swc', 'src', '--out-dir', 'dist', '--strip-leading-paths'],
  },
  webpack: {
    packages: ['@nestjs/cli@10', 'ts-loader@9'],
    command: ['nest', 'build', '--webpack', '--webpackPath', 'webpack.config.cjs'],
  },
};

// As `nest new` writes it in Nest 11.
const JEST = {
  moduleFileExtensions: ['js', 'json', 'ts'],
  rootDir: 'src',
  testRegex: '.*\\.spec\\.ts$',
  transform: { '^.+\\.(t|j)s$': 'ts-jest' },
  testEnvironment: 'node',
};

async function folderOfNode(major: number): Promise<string> {
  if (parseInt(process.versions.node) === major) return dirname(process.execPath);
  const prefix = join(root, `.cache/node-${major}`);
  if (!existsSync(join(prefix, 'bin/node'))) {
    console.error(`Getting Node ${major} from conda-forge with micromamba.`);
    const channel = ['--override-channels', '-c', 'conda-forge'];
    await run('micromamba', ['create', '-q', '-y', '-p', prefix, ...channel, `nodejs=${major}`]);
  }
  return join(prefix, 'bin');
}

/** A user's app in an empty folder outside the checkout. */
export class FreshApp {
  private env: NodeJS.ProcessEnv;

  constructor(
    readonly folder: string,
    private readonly combination: Combination,
  ) {}

  async create(source: string, servers: { REDIS_URL: string; DATABASE_URL: string }) {
    const { node, nest, format, builder, resolution, peers, typescript, jest } = this.combination;
    // Without the checkout's programs, which `npm run` puts on the path.
    const path = process.env.PATH.split(delimiter).filter((each) => !each.includes('node_modules'));
    this.env = {
      ...process.env,
      PATH: [await folderOfNode(node), ...path].join(delimiter),
      ...servers,
    };

    mkdirSync(this.folder);
    this.copy('stock.service.ts', 'src/stock.service.ts');
    for (const file of ['mixed-builds.mjs', 'webpack.config.cjs']) this.copy(file, file);
    this.write('package.json', { name: 'app', private: true, type: format, jest: JEST });
    this.write('tsconfig.json', {
      compilerOptions: {
        module: resolution === 'node10' ? 'commonjs' : 'nodenext',
        moduleResolution: resolution,
        target: 'ES2021',
        types: jest ? ['node', 'jest'] : ['node'],
        rootDir: 'src',
        outDir: 'dist',
        strict: true,
        experimentalDecorators: true,
        emitDecoratorMetadata: true,
        skipLibCheck: true,
      },
      include: ['src'],
    });
    this.write('.swcrc', {
      module: { type: format === 'module' ? 'es6' : 'commonjs' },
      jsc: {
        target: 'es2021',
        parser: { syntax: 'typescript', decorators: true },
        transform: { legacyDecorator: true, decoratorMetadata: true },
      },
    });

    await this.install(
      source,
      ...[`@nestjs/common@${nest}`, `@nestjs/core@${nest}`, 'pg', '@types/pg', ...peers],
      ...[`typescript@${typescript}`, `@types/node@${node}`, ...BUILDERS[builder].packages],
      ...(jest ? [`@nestjs/testing@${nest}`, 'jest@29', 'ts-jest@29', '@types/jest@29'] : []),
    );
  }

  install(...packages: string[]) {
    return this.run('npm', 'install', '--no-audit', '--no-fund', '--prefer-offline', ...packages);
  }

  /** Checks, builds and runs a file of app/ as the app's main file, which must end by itself. Gives its output. */
  async start(main: string) {
    this.copy(main, 'src/main.ts');
    assert.deepEqual(await this.typeErrors(), []);
    const [program, ...args] = BUILDERS[this.combination.builder].command;
    await this.bin(program, ...args);
    return this.run('node', 'dist/main.js');
  }

  /** The errors that tsc finds with skipLibCheck off, but for those in other packages' declarations. */
  async typeErrors() {
    const output = await this.bin('tsc', '--noEmit', '--skipLibCheck', 'false').catch(({ cause }) => {
      if (!cause.stdout) throw cause;
      return cause.stdout;
    });
    return output
      .split('\n')
      .filter((line) => /^\S/.test(line) && !/^node_modules\/(?!nestjs-distributed-lock\/)/.test(line));
  }

  run(program: string, ...args: string[]) {
    return run(program, args, { cwd: this.folder, env: this.env });
  }

  bin(name: string, ...args: string[]) {
    return this.run(join(this.folder, 'node_modules/.bin', name), ...args);
  }

  copy(from: string, to: string) {
    cpSync(join(__dirname, 'app', from), join(this.folder, to));
  }

  write(file: string, content: string | object) {
    writeFileSync(join(this.folder, file), typeof content === 'string' ? content : JSON.stringify(content));
  }
}
