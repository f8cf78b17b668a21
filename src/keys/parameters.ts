import {
  type Function as FunctionNode,
  type ObjectExpression,
  parseExpressionAt,
  type Pattern,
  type Property,
} from 'acorn';

/** Where a named parameter's value is found in the array of arguments. */
export interface Parameter {
  readonly path: readonly string[];
  /** A rest parameter: the elements from this index on, of what `path` leads to. */
  readonly restFrom?: number;
}

/** The parameters of a method by name, destructured ones too. */
export function parametersOf(method: object): Map<string, Parameter> {
  const found = new Map<string, Parameter>();
  const source = Function.prototype.toString.call(method);
  // A method's source is valid only inside an object literal, and any other function's only as a value.
  collectElements(parseParameters(`{${source}}`) ?? parseParameters(`{value:${source}}`) ?? [], [], found);
  return found;
}

function parseParameters(objectLiteral: string): Pattern[] | undefined {
  try {
    const { properties } = parseExpressionAt(objectLiteral, 0, {
      ecmaVersion: 'latest',
      allowImportExportEverywhere: true,
      checkPrivateFields: false,
    }) as ObjectExpression;
    return ((properties[0] as Property).value as FunctionNode).params;
  } catch {
    return undefined;
  }
}

function collectElements(
  elements: readonly (Pattern | null)[],
  path: string[],
  found: Map<string, Parameter>,
): void {
  elements.forEach((element, index) => {
    if (element?.type === 'RestElement' && element.argument.type === 'Identifier') {
      found.set(element.argument.name, { path, restFrom: index });
    } else if (element) collect(element, [...path, String(index)], found);
  });
}

function collect(pattern: Pattern, path: string[], found: Map<string, Parameter>): void {
  if (pattern.type === 'Identifier') found.set(pattern.name, { path });
  if (pattern.type === 'AssignmentPattern') collect(pattern.left, path, found);
  if (pattern.type === 'ArrayPattern') collectElements(pattern.elements, path, found);
  if (pattern.type !== 'ObjectPattern') return;
  for (const property of pattern.properties) {
    if (property.type === 'RestElement') collect(property.argument, path, found);
    else if (property.key.type === 'Literal')
      collect(property.value, [...path, String(property.key.value)], found);
    else if (property.key.type === 'Identifier' && !property.computed) {
      collect(property.value, [...path, property.key.name], found);
    }
  }
}
