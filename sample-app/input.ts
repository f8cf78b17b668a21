import { BadRequestException } from '@nestjs/common';

export function readId(name: string, value: unknown): string {
  if (typeof value === 'string' && /^[\w-]{1,64}$/.test(value)) return value;
  throw new BadRequestException(`${name} must be 1 to 64 letters, digits, dashes or underscores.`);
}

export function readCount(name: string, value: unknown, min = 0): number {
  if (typeof value === 'number' && Number.isInteger(value) && value >= min && value <= 1e9) return value;
  throw new BadRequestException(`${name} must be a whole number from ${min} to a billion.`);
}

export function readList<T>(name: string, value: unknown, read: (entry: Record<string, unknown>) => T): T[] {
  if (Array.isArray(value) && value.length >= 1 && value.length <= 100) {
    return value.map((entry) => read(Object(entry) as Record<string, unknown>));
  }
  throw new BadRequestException(`${name} must be a list of 1 to 100 entries.`);
}
