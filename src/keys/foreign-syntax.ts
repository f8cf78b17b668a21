import type { Parameter } from './parameters.js';

const NAME = String.raw`[\p{ID_Continue}$]+`;
const PATH = String.raw`${NAME}(?:\.${NAME}|\[\d+\])*`;

/** `${id}`, `#{id}` and `{{id}}`, which have no other use in a key. */
const INTERPOLATED = new RegExp(String.raw`(?:[$#]\{|\{\{)\s*#?(${PATH})[^{}]*\}+`, 'gu');
/** `{id}`, `#id` and `$id`, which are ordinary text unless they name a parameter. */
const MARKED = new RegExp(String.raw`\{\s*(${PATH})[^{}]*\}|[#$](${PATH})`, 'gu');
/** `user.id` anywhere, or `userId` as the whole key. */
const BARE = new RegExp(String.raw`^(${PATH})$|(${NAME}\.${PATH})`, 'gu');
/** Spring's names for a parameter's position: `p0`, `a0`, `args[0]` and `root.args[0]`. */
const POSITION = /^(?:[pa](\d+)|(?:root\.)?args\[(\d+)\])(?=$|[.[])/;

/**
 * Finds a placeholder in the syntax of another library, and gives it together with our spelling. Taken as fixed
 * text, it would put all calls under one lock.
 *
 * @param text A piece of fixed text.
 * @param whole Whether the piece is the whole template.
 */
export function findForeignPlaceholder(
  text: string,
  whole: boolean,
  parameters: () => Map<string, Parameter>,
): { found: string; spelling: string } | undefined {
  for (const pattern of whole ? [INTERPOLATED, MARKED, BARE] : [INTERPOLATED, MARKED]) {
    for (const [found, first, second = ''] of text.matchAll(pattern)) {
      const written = first ?? second;
      const path = parameters().has(rootOf(written)) ? written : written.replace(POSITION, '$1$2');
      // `{0}`, `#p0` and `0.id` are positions, but `ticket#1` and `v:1.2` are text.
      const byPosition = path !== written || /^\{\s*\d+[.}\s]|^\d+\.\D/.test(found);
      if (pattern === INTERPOLATED || namesParameter(rootOf(path), byPosition, parameters())) {
        return { found, spelling: `<${path}>` };
      }
    }
  }
  return undefined;
}

function rootOf(path: string): string {
  return path.split(/[.[]/, 1)[0] as string;
}

function namesParameter(root: string, byPosition: boolean, parameters: Map<string, Parameter>): boolean {
  if (root === 'this' || parameters.has(root)) return true;
  return byPosition && [...parameters.values()].some(({ path }) => path[0] === root);
}
