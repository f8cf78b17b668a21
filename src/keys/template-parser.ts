import { LockKeyError } from '../../lib/errors.js';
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
/** `{id}`, `${id}` or `#id`, as other libraries write it. As fixed text it would put all calls under one lock. */
const FOREIGN_PLACEHOLDER = /[{#]\s*([\p{ID_Continue}$]+)/gu;

/** Splits a template into its fixed text and its placeholders. */
export function parseTemplate(
  template: string,
  title: string,
  parameters: () => Map<string, Parameter>,
): Part[] {
  const refuse = (problem: string): never => {
    const names = [...parameters().keys()];
    throw new LockKeyError(
      `${title}: the key template '${template}' ${problem}. ` +
        (names.length > 0
          ? `The method's parameters are: ${names.join(', ')}.`
          : 'The method has no named parameters.') +
        ' If a minifier renames them, go by position, as in <0> or <0.sku>.',
    );
  };
  if (template.trim() === '') refuse('is empty');

  return template.split(/(<[^<>]*>)/).map((text, index) => {
    if (index % 2 === 0) {
      if (text.includes('<')) refuse("has a '<' that is never closed");
      for (const [, name = ''] of text.matchAll(FOREIGN_PLACEHOLDER)) {
        if (parameters().has(name)) refuse(`has ${name} as fixed text. A placeholder is written <${name}>`);
      }
      return text;
    }
    const path = text.slice(1, -1).trim();
    if (!PATH.test(path)) refuse(`has ${text}, which is not a path such as <dto.id> or <items[].sku>`);
    const legs = path.split('[]').map((leg): string[] => leg.match(STEP) ?? []) as [string[], ...string[][]];
    const name = legs[0].shift() as string;
    const root = name === 'this' ? name : /^\d+$/.test(name) ? { path: [name] } : parameters().get(name);
    return { text, name, legs, root: root ?? refuse(`has ${text}, but there is no parameter '${name}'`) };
  });
}
