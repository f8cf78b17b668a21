import type { ShopClient } from '../shop-client.js';

export interface Scenario {
  readonly title: string;
  /** Prints what happened, and gives whether the locks kept the shop right. */
  run(shop: ShopClient, print: (line: string) => void): Promise<boolean>;
}

export function atOnce<T>(count: number, action: (index: number) => Promise<T>): Promise<T[]> {
  return Promise.all(Array.from({ length: count }, (_, index) => action(index)));
}

export function countOf<T>(values: readonly T[], wanted: T): number {
  return values.filter((value) => value === wanted).length;
}
