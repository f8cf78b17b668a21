import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';

it("vitest's fake timers drive the memory store", async () => {
  const vitest = join(__dirname, 'node_modules/vitest/vitest.mjs');
  const { stdout } = await promisify(execFile)(process.execPath, [vitest, 'run', '--reporter=json'], {
    cwd: join(__dirname, 'vitest'),
  });
  expect(JSON.parse(stdout)).toMatchObject({ success: true, numPassedTests: 10 });
});
