import { InvalidArgumentError } from 'commander';

export function wholeNumber(text: string) {
  if (!/^\s*[1-9]\d{0,8}\s*$/.test(text))
    throw new InvalidArgumentError('It must be a whole number from 1 up.');
  return Number(text);
}
