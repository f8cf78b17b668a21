/** A setting's text without the spaces around it, and without the quotes that some readers of .env files leave on. */
export function unquote(text: string): string {
  return text
    .trim()
    .replace(/^(["'])(.*)\1$/s, '$2')
    .trim();
}
