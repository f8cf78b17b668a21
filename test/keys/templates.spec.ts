import fc from 'fast-check';
import { LockKeyError } from 'nestjs-distributed-lock';
import { DateTime } from 'luxon';
import ts from 'typescript';
import { compileKey } from '../../src/keys/key-resolver.js';

const keysOf = (spec, method, args, instance = {}) =>
  compileKey(spec, 'Stock.deduct', method)(instance, args);
const { one, two, destructured, rest, tricky } = {
  async one(value) {},
  async two(skuId, count) {},
  async destructured({ sku, shop: { id: shopId }, 'x-tenant': tenant, ...others }, [first, , third] = []) {},
  async rest(head, ...ids) {},
  async tricky(/* a, b) */ label = `),${'('}`, pick = (x, y) => ({ x, y }), ключ) {
    return super.toString();
  },
};

describe('placeholders', () => {
  const order = [{ sku: 's', shop: { id: 7 }, 'x-tenant': 't', note: 'n' }, ['a', 'b', 'c']];

  it.each([
    ['fixed', one, [], 'fixed'],
    ['stock:<skuId>:<count>', two, ['tea', 2], 'stock:tea:2'],
    ['stock:< skuId >', two, ['tea'], 'stock:tea'],
    ['<value.item.sku>', one, [{ item: { sku: 'tea' } }], 'tea'],
    ['<value.items[1].sku>', one, [{ items: [{ sku: 'a' }, { sku: 'b' }] }], 'b'],
    ['<value.x-tenant>', one, [{ 'x-tenant': 'acme' }], 'acme'],
    ['<1>/<0.sku>', two, [{ sku: 'tea' }, 2], '2/tea'],
    ['<sku>:<shopId>:<tenant>:<others.note>:<first><third>', destructured, order, 's:7:t:n:ac'],
    ['<ids[]>', rest, ['head', 'a', 'b'], ['a', 'b']],
    ['<label>:<ключ>', tricky, ['l', null, 'k'], 'l:k'],
    ['{<skuId>}#1>', two, ['tea'], '{tea}#1>'],
    ['<value>', async function named(value) {}, ['v'], 'v'],
    ['<value>', async (value = String(1)) => value, ['v'], 'v'],
    ['<value>', (value) => value, ['v'], 'v'],
  ])('%s resolves', (template, method, args, expected) => {
    expect(keysOf(template, method, args)).toEqual(expected);
  });

  it('reads the instance', () => {
    expect(keysOf('<this.tenant>:<value>', one, [1], { tenant: 'acme' })).toBe('acme:1');
  });

  it('gives a key function the arguments and the instance', () => {
    const spec = function (a, b) {
      return [`${this.tenant}:${a}`, b];
    };
    expect(keysOf(spec, two, [1, 'b'], { tenant: 'acme' })).toEqual(['acme:1', 'b']);
  });

  it.each([[undefined], [''], [NaN], [false], [{ id: 1 }], [['a', null]], [Promise.resolve('key')]])(
    'refuses a key function that gives %p',
    (key) => {
      expect(() => keysOf(() => key, one, [])).toThrow(/Stock\.deduct: the key function must return/);
    },
  );
});

describe('a bad template is refused before any call', () => {
  it.each([
    ['stock:<skuID>', "no parameter 'skuID'"],
    ['stock:<skuId', 'never closed'],
    ['stock:<<skuId>', 'never closed'],
    ['stock:<>', 'not a path'],
    ['stock:<skuId.>', 'not a path'],
    ['stock:<skuId.trim()>', 'not a path'],
    ['stock:{skuId}', 'written <skuId>'],
    ['stock:${skuId}', 'written <skuId>'],
    ['stock:#skuId', 'written <skuId>'],
    ['', 'is empty'],
    [' ', 'is empty'],
  ])('%j', (template, cause) => {
    const compile = () => compileKey(template, 'Stock.deduct', two);
    expect(compile).toThrow(LockKeyError);
    expect(compile).toThrow(cause);
    expect(compile).toThrow(/^Stock\.deduct: .*parameters are: skuId, count\./);
  });

  it.each([[undefined], [null], [7], [[]], [['a', 7]], [{ key: 'a' }]])('%j', (spec) => {
    expect(() => compileKey(spec, 'Stock.deduct', two)).toThrow(/Stock\.deduct: the key must be a template/);
  });
});

describe("another library's syntax", () => {
  const method = async (user, count) => {};

  it.each([
    ['user.id', '<user.id>'],
    ['count', '<count>'],
    ['0.id', '<0.id>'],
    ['user:user.id', '<user.id>'],
    ['o:{0}', '<0>'],
    ['o:{ 0.id }', '<0.id>'],
    ['o:#p0', '<0>'],
    ['o:#a1', '<1>'],
    ['o:#p0.id', '<0.id>'],
    ['o:#root.args[1]', '<1>'],
    ['o:#{#user.id}', '<user.id>'],
    ['o:{{user.id}}', '<user.id>'],
    ['o:$count', '<count>'],
    ['o:${orderId}', '<orderId>'],
    ['o:{this.tenant}', '<this.tenant>'],
    ['<count>:{user.id}', '<user.id>'],
  ])('%s is refused, showing %s', (template, spelling) => {
    expect(() => compileKey(template, 'Stock.deduct', method)).toThrow(`is written ${spelling}.`);
  });

  it.each([
    ['{user:<user.id>}:cart', '{user:7}:cart'],
    ['user.profile:<user.id>', 'user.profile:7'],
    ['all:user', 'all:user'],
    ['{shop}:stock', '{shop}:stock'],
    ['reports.daily', 'reports.daily'],
    ['ticket#1', 'ticket#1'],
    ['v:1.2', 'v:1.2'],
    ['{5}', '{5}'],
  ])('%s is ordinary text', (template, key) => {
    expect(keysOf(template, method, [{ id: 7 }])).toBe(key);
  });
});

describe('a parameter that the build has renamed', () => {
  const compiled = (parameters, target) => {
    const source = `class A { async m(${parameters}) {} }`;
    return new Function(`${ts.transpile(source, { target })}; return A.prototype.m`)();
  };

  it.each([
    [compiled('{ path, ...rest }', ts.ScriptTarget.ES2017), /target is below ES2018/],
    [compiled('path, depth = 1', ts.ScriptTarget.ES2015), /target is below ES2018/],
    [(path2) => {}, /esbuild/],
    [(e, t) => {}, /minifier/],
    [(file) => {}, /parameters are: file\.$/],
  ])('is explained (%#)', (method, cause) => {
    expect(() => compileKey('<path>', 'Files.write', method)).toThrow(cause);
  });
});

describe('values', () => {
  class Id {
    toString() {
      return 'id-1';
    }
  }

  it.each([
    [42, '42'],
    ['42', '42'],
    [42n, '42'],
    [0, '0'],
    [-0, '0'],
    [false, 'false'],
    [' Tea ', ' Tea '],
    [new Date(Date.UTC(2030, 0, 2, 3, 4, 5, 6)), '2030-01-02T03:04:05.006Z'],
    [DateTime.fromMillis(0, { zone: 'Asia/Tokyo' }), '1970-01-01T00:00:00.000Z'],
    [DateTime.fromMillis(0, { zone: 'America/Lima' }), '1970-01-01T00:00:00.000Z'],
    [new Id(), 'id-1'],
    [Buffer.from([0xff, 0xfe]), 'fffe'],
  ])('%p has stable text', (value, text) => {
    expect(keysOf('k:<value>', one, [value])).toBe(`k:${text}`);
    if (typeof value !== 'boolean') expect(keysOf(() => [value], one, [])).toEqual([text]);
  });

  it.each([
    [undefined],
    [null],
    [NaN],
    [Infinity],
    [''],
    [{ id: 1 }],
    [Object.create(null)],
    [{ toString: 'from JSON' }],
    [new (class Dto {})()],
    [['a']],
    [new Map()],
    [['a'].values()],
    [Promise.resolve('a')],
    [new Date(NaN)],
    [DateTime.fromISO('yesterday')],
    [{ _bsontype: 'Binary', epochMilliseconds: 5 }],
    [Buffer.alloc(0)],
    [Symbol('a')],
    [() => 'a'],
  ])('unfit value %# is refused, naming the placeholder', (value) => {
    const resolve = () => keysOf('k:<value.id>', one, [{ id: value }]);
    expect(resolve).toThrow(LockKeyError);
    expect(resolve).toThrow(/^Stock\.deduct: .*<value\.id> is /);
  });

  it('refuses a path that breaks off half way', () => {
    expect(() => keysOf('<value.a.b>', one, [{ a: null }])).toThrow('<value.a.b> is undefined');
  });
});

describe('lists', () => {
  const items = [
    { shop: 1, sku: 'a', parts: ['x', 'y'] },
    { shop: 2, sku: 'b', parts: [] },
    { shop: 1, sku: 'a', parts: ['x'] },
  ];

  it.each([
    ['<value[].sku>', items, ['a', 'b']],
    ['<value[].sku>', [], []],
    ['<value[]>', new Set([1, 2]), ['1', '2']],
    ['<value[].shop>:<value[].sku>', items, ['1:a', '2:b']],
    ['<value[].sku>:<value[].parts[]>', items, ['a:x', 'a:y']],
    ['<value.a[]>:<value.b[]>', { a: [1, 2], b: [3, 4] }, ['1:3', '1:4', '2:3', '2:4']],
    [['all', '<value[].sku>', '<value[0].sku>'], items, ['all', 'a', 'b']],
  ])('%s gives each key once', (spec, value, expected) => {
    expect(keysOf(spec, one, [value])).toEqual(expected);
  });

  it.each([[undefined], [null], ['abc'], [{ 0: 'a', length: 1 }], [['a'].values()]])(
    'refuses what is not a list (%#), rather than lock nothing',
    (value) => {
      expect(() => keysOf('<value[]>', one, [value])).toThrow('<value[]> needs an array');
    },
  );

  it('refuses an element with no value', () => {
    expect(() => keysOf('<value[].sku>', one, [[{ sku: 'a' }, {}]])).toThrow('<value[].sku> is undefined');
  });

  it('stops at the first key past the limit', () => {
    let read = 0;
    const endless = {
      *[Symbol.iterator]() {
        for (;;) yield ++read;
      },
    };
    expect(() => keysOf('<value[]>', one, [endless])).toThrow('at most 1000 keys');
    expect(read).toBe(1001);
  });

  it('reads each element once when it crosses two lists that are full of repeats', () => {
    let read = 0;
    const list = Array.from({ length: 2000 }, (_, index) => ({
      get id() {
        read++;
        return index % 2;
      },
    }));
    expect(keysOf('<0[].id>:<1[].id>', two, [list, list])).toEqual(['0:0', '0:1', '1:0', '1:1']);
    expect(read).toBe(4000);
  });

  it('refuses two short lists whose combinations are past the limit, unless a third is empty', () => {
    const list = Array.from({ length: 32 }, (_, index) => index);
    expect(() => keysOf('<0[]>:<1[]>', two, [list, list])).toThrow('at most 1000 keys');
    expect(keysOf('<0[]>:<1[]>:<2[]>', two, [list, list, []])).toEqual([]);
  });
});

describe('any template', () => {
  const seed = 20_240_611;
  const text = fc.string({ unit: fc.constantFrom(...'<>[]{}#$&.:*\\\n this0é😀') });
  const value = fc.oneof(
    text.filter((each) => each !== ''),
    fc.integer(),
    fc.bigInt(),
  );

  it('is its fixed text with the values put in, whatever they hold', () => {
    const part = fc.record({
      fixed: text
        .map((each) => each.replaceAll('<', ''))
        // These could be placeholders of other libraries.
        .filter((each) => !/\{.*\}|[#$]this/s.test(each)),
      path: fc.array(fc.constantFrom('a', 'b_1', 'é', '0'), { maxLength: 3 }),
      byName: fc.boolean(),
      value,
    });
    const property = fc.property(fc.array(part, { minLength: 1, maxLength: 5 }), (parts) => {
      const method = new Function(...parts.map((_, index) => `p${index}`), '');
      const template = parts
        .map(
          ({ fixed, path, byName }, index) =>
            `${fixed}<${[byName ? `p${index}` : index, ...path].join('.')}>`,
        )
        .join('');
      const args = parts.map(({ path, value }) =>
        path.reduceRight((inner, step) => ({ [step]: inner }), value),
      );
      expect(keysOf(template, method, args)).toBe(
        parts.map(({ fixed, value }) => `${fixed}${value}`).join(''),
      );
    });
    fc.assert(property, { seed, numRuns: 500 });
  });

  it('locks exactly the distinct elements of a list', () => {
    const property = fc.property(fc.array(value), (ids) => {
      const keys = keysOf('k:<value[].id>', one, [ids.map((id) => ({ id }))]);
      expect(keys).toEqual([...new Set(ids.map((id) => `k:${id}`))]);
    });
    fc.assert(property, { seed, numRuns: 300 });
  });

  it('gives keys or a LockKeyError, and no other failure', () => {
    const template = fc.string({ unit: fc.constantFrom(...'<<>>.:0', '[]', 'this', 'value', '<value>') });
    const property = fc.property(template, fc.anything(), (spec, argument) => {
      let keys;
      try {
        keys = [keysOf(spec, one, [argument])].flat();
      } catch (error) {
        return error instanceof LockKeyError;
      }
      return keys.every((key) => typeof key === 'string' && key !== '');
    });
    fc.assert(property, { seed, numRuns: 1000 });
  });
});
