import { randomUUID } from 'node:crypto';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { useChildren } from '../../support/child.js';

export const STOCK = 60;

/** Has three processes sell one stock until it is gone, with the lock or without. */
export async function sellOut(
  startChild: ReturnType<typeof useChildren>,
  shop: { module: string; settings: unknown; locked: boolean },
) {
  const folder = mkdtempSync(join(tmpdir(), 'lock-shop-'));
  const settings = { ...shop, prefix: `test-${randomUUID()}:`, file: join(folder, 'stock') };
  try {
    writeFileSync(settings.file, String(STOCK).padStart(8));
    const shops = [1, 2, 3].map(() => startChild(join(__dirname, 'shop.child.ts'), settings));
    await Promise.all(shops.map((each) => each.next('ready', 50_000)));
    for (const each of shops) each.send('go');
    const reports = await Promise.all(shops.map((each) => each.next('closed', 50_000)));
    const sold = reports.reduce((sum, report) => sum + report.sold, 0);
    return { shops, sold, left: Number(readFileSync(settings.file, 'utf8')) };
  } finally {
    rmSync(folder, { recursive: true });
  }
}
