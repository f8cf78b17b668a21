import js from '@eslint/js';
import { createNodeResolver, importX } from 'eslint-plugin-import-x';
import globals from 'globals';
import tseslint from 'typescript-eslint';

const SOURCE = ['lib/**/*.ts', 'src/**/*.ts', 'sample-app/**/*.ts'];

/** From the top down. A layer may import those below it, and none above. */
const LAYERS = [
  'lib/jobs',
  'lib/engine/engine.ts',
  'lib/engine/calls',
  'lib/engine/keys',
  'lib/engine/transport',
  'lib/stores',
  'lib/support',
];
const STORE_CONTRACT = ['store.ts', 'operations.ts', 'protocol.ts'];

const zones = [
  ...LAYERS.slice(1).map((target, index) => ({
    target,
    from: LAYERS.slice(0, index + 1),
    message: 'A layer must not import one above it.',
  })),
  { target: ['lib/stores', 'lib/support'], from: 'lib/engine', message: 'This works without the engine.' },
  {
    target: 'lib/engine',
    from: 'lib/stores',
    except: STORE_CONTRACT,
    message: 'The engine knows only the contract of a store.',
  },
];

export default tseslint.config(
  { ignores: ['dist', '.cache', 'coverage', '**/*.generated.ts'] },
  js.configs.recommended,
  tseslint.configs.recommended,
  { languageOptions: { globals: globals.node } },
  {
    files: SOURCE,
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      // What a body throws, and the reason of a signal, are passed on as they are.
      '@typescript-eslint/prefer-promise-reject-errors': 'off',
      '@typescript-eslint/only-throw-error': [
        'error',
        { allowThrowingAny: true, allowThrowingUnknown: true },
      ],
    },
  },
  {
    files: ['lib/**/*.ts', 'src/**/*.ts'],
    plugins: { 'import-x': importX },
    settings: {
      'import-x/extensions': ['.ts'],
      'import-x/resolver-next': [createNodeResolver({ extensionAlias: { '.js': ['.ts', '.js'] } })],
    },
    rules: {
      'import-x/no-cycle': ['error', { ignoreExternal: true, includeTypes: true }],
      'import-x/no-restricted-paths': ['error', { basePath: import.meta.dirname, zones }],
    },
  },
  {
    files: ['lib/**/*.ts'],
    rules: {
      'no-restricted-imports': [
        'error',
        {
          patterns: [
            {
              group: ['@nestjs/*', 'rxjs', 'rxjs/*', '**/src/**'],
              message: 'The engine works without Nest.',
            },
          ],
        },
      ],
    },
  },
  { files: ['**/*.cjs'], rules: { '@typescript-eslint/no-require-imports': 'off' } },
  {
    files: ['test/**'],
    languageOptions: { globals: globals.jest },
    // A locked method's parameters are read by its key template.
    rules: { '@typescript-eslint/no-unused-vars': ['error', { args: 'none' }] },
  },
);
