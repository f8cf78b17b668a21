export interface Combination {
  name: string;
  /** Whether it runs without being named. */
  usual?: boolean;
  from: 'tarball' | 'git';
  node: number;
  nest: number;
  format: 'commonjs' | 'module';
  builder: 'tsc' | 'swc' | 'webpack';
  resolution: 'node10' | 'nodenext';
  ioredis: string;
  /** The version of @nestjs/schedule. */
  schedule: string;
  /** The required peers, other than Nest. */
  peers: string[];
  typescript: string;
  /** Also run a spec in the jest set-up that `nest new` makes. */
  jest?: boolean;
}

const latest = ['reflect-metadata@0.2', 'rxjs@7'];

export const combinations: Combination[] = [
  {
    name: 'nest11-cjs-tsc',
    usual: true,
    from: 'tarball',
    node: 20,
    nest: 11,
    format: 'commonjs',
    builder: 'tsc',
    resolution: 'node10',
    ioredis: '5',
    schedule: '6',
    peers: latest,
    typescript: '5.7',
    jest: true,
  },
  {
    name: 'nest12-esm-swc',
    usual: true,
    from: 'git',
    node: 24,
    nest: 12,
    format: 'module',
    builder: 'swc',
    resolution: 'nodenext',
    ioredis: '6',
    schedule: '12',
    peers: latest,
    typescript: '6.0',
  },
  {
    name: 'nest10-cjs-webpack',
    from: 'tarball',
    node: 22,
    nest: 10,
    format: 'commonjs',
    builder: 'webpack',
    resolution: 'node10',
    // The lowest versions that the peer ranges allow.
    ioredis: '5.4.2',
    schedule: '3',
    peers: ['reflect-metadata@0.1.13', 'rxjs@7.2.0'],
    typescript: '5.2',
  },
  {
    name: 'nest10-esm-tsc',
    from: 'tarball',
    node: 20,
    nest: 10,
    format: 'module',
    builder: 'tsc',
    resolution: 'nodenext',
    ioredis: '6',
    schedule: '5',
    peers: latest,
    typescript: '5.9',
  },
  {
    name: 'nest12-cjs-tsc',
    from: 'tarball',
    node: 22,
    nest: 12,
    format: 'commonjs',
    builder: 'tsc',
    resolution: 'nodenext',
    ioredis: '5',
    schedule: '12',
    peers: latest,
    typescript: '5.9',
  },
];
