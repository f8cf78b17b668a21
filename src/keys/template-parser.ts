import { LockKeyError } from '../../lib/errors.js';
import { findForeignPlaceholder } from './foreign-syntax.js';
import type { Parameter } from './parameters.js';

export interface Placeholder {
  /** As written, with its angle brackets. */
  readonly text: string;
  /** Where the path starts: at `this`, or at a parameter. */
  readonly root: Parameter | 'this';
  readonly name: string;
  /** The property names after the root, and those after each `[]`. */
  readonly legs: readonly [string[], ...string[][]];
}

export type Part = string | Placeholder;

const NAME = String.raw`[\p{ID_Continue}$-]+`;
const PATH = new RegExp(String.raw`^${NAME}(\.${NAME}|\[\d*\])*$`, 'u');
const STEP = new RegExp(NAME, 'gu');

/** Splits a template into its fixed text and its placeholders. */
export function parseTemplate(
  template: string,
  title: string,
  parameters: () => Map<string, Parameter>,
): Part[] {
  const refuse = (problem: string, advice = ''): never => {
    const names = [...parameters().keys()];
    throw new LockKeyError(
      `${title}: the key template '${template}' ${problem}. ` +
        (names.length > 0
          ? `The method's parameters are: ${names.join(', ')}.`
          : 'The method has no named parameters.') +
        advice,
    );
  };
  if (template.trim() === '') refuse('is empty');

  return template.split(/(<[^<>]*>)/).map((text, index) => {
    if (index % 2 === 0) {
      if (text.includes('<')) refuse("has a '<' that is never closed");
      const foreign = findForeignPlaceholder(text, text === template, parameters);
      if (foreign) {
        refuse(
          `has ${foreign.found} as fixed text, so calls would share a lock. A placeholder is written ${foreign.spelling}`,
          ' If you do mean that text, give the key as a function.',
        );
      }
      return text;
    }
    const path = text.slice(1, -1).trim();
    if (!PATH.test(path)) refuse(`has ${text}, which is not a path such as <dto.id> or <items[].sku>`);
    const legs = path.split('[]').map((leg): string[] => leg.match(STEP) ?? []) as [string[], ...string[][]];
    const name = legs[0].shift() as string;
    const root = name === 'this' ? name : /^\d+$/.test(name) ? { path: [name] } : parameters().get(name);
    if (root) return { text, name, legs, root };
    return refuse(
      `has ${text}, but there is no parameter '${name}'`,
      explainRenaming(name, [...parameters().keys()]),
    );
  });
}

/** Names the build step that seems to have renamed a parameter, going by the names that it left. */
function explainRenaming(name: string, names: readonly string[]): string {
  const byPosition = 'go by position, as in <0> or <0.sku>.';
  const suffixes = names.filter((each) => each.startsWith(name)).map((each) => each.slice(name.length));
  if (suffixes.some((suffix) => /^\d+$/.test(suffix))) {
    return ` esbuild and SWC add a number to a parameter when the file or bundle uses its name for something else. Rename it, or ${byPosition}`;
  }
  if (names.length === 0 || names.some((each) => /^_[a-z]$|_\d+$/.test(each))) {
    return ` TypeScript renames or drops some parameters when its target is below ES2018. Raise the target, or ${byPosition}`;
  }
  return names.every((each) => each.length === 1) ? ` If a minifier has renamed them, ${byPosition}` : '';
}
