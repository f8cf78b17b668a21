/** Chance from a seed. A million scenarios cannot afford fast-check's arbitraries, so this is a plain SplitMix32. */
export class Random {
  constructor(private state: number) {
    // Neighbouring seeds must not give the same numbers a step apart.
    this.state = this.fraction() * 2 ** 32;
  }

  /** From 0 up to, but not including, 1. */
  fraction() {
    let bits = (this.state = (this.state + 0x9e3779b9) | 0);
    bits = Math.imul(bits ^ (bits >>> 16), 0x21f0aaad);
    bits = Math.imul(bits ^ (bits >>> 15), 0x735a2d97);
    return ((bits ^ (bits >>> 15)) >>> 0) / 2 ** 32;
  }

  chance(probability: number) {
    return this.fraction() < probability;
  }

  /** A whole number, with both ends included. */
  between(least: number, most: number) {
    return least + Math.floor(this.fraction() * (most - least + 1));
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.between(0, choices.length - 1)];
  }

  several<T>(least: number, most: number, draw: (index: number) => T): T[] {
    const items: T[] = [];
    for (let count = this.between(least, most); items.length < count;) items.push(draw(items.length));
    return items;
  }
}
