import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';

export const root = join(__dirname, '../..');

/** Gives a program's output. If the program fails, the error holds that output. */
export async function run(program: string, args: string[], options = {}): Promise<string> {
  try {
    return (await promisify(execFile)(program, args, { cwd: root, timeout: 600_000, ...options })).stdout;
  } catch (error) {
    throw new Error(`${error.message}\n${error.stdout}`, { cause: error });
  }
}
