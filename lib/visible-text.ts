/** What a terminal obeys or hides: control characters, direction overrides, line separators and the like. */
const INVISIBLE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;
const SHELL_WORD = /^[\p{L}\p{N}_:./@%+,][\p{L}\p{N}\p{M}_:./@%+,=-]*$/u;

/** Makes any text safe for a terminal or a log line, by writing what is invisible as `\xHH` bytes. */
export function visible(text: string): string {
  return text.replace(INVISIBLE, (character) =>
    Buffer.from(character).toString('hex').replace(/../g, '\\x$&'),
  );
}

/** A key in the form in which bash or zsh reads it back exactly, so that it can be pasted into a command. */
export function visibleKey(key: string): string {
  if (SHELL_WORD.test(key)) return key;
  if (!key.includes("'") && visible(key) === key) return `'${key}'`;
  return `$'${visible(key.replace(/[\\']/g, '\\$&'))}'`;
}

/** JSON with nothing invisible in it. `JSON.stringify` escapes only the characters below the space. */
export function visibleJson(value: unknown): string {
  const escape = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return JSON.stringify(value).replace(INVISIBLE, (character) => character.split('').map(escape).join(''));
}
