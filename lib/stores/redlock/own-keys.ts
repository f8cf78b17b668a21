/** One more than a user's key may have. */
const PADDING = '.'.repeat(1025);

/** Names something that the store keeps for itself, with a key too long to be any user's. */
export function ownKey(name: string): string {
  return name + PADDING;
}

export function isOwnKey(key: string): boolean {
  return key.endsWith(PADDING);
}
