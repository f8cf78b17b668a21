/* eslint-disable @typescript-eslint/no-unused-vars -- defining these classes is the test */
import { join } from 'node:path';
import { applyDecorators } from '@nestjs/common';
import { Locked, ReadLock, RunOnce, Semaphore } from 'nestjs-distributed-lock';
import { EMPTY, Observable } from 'rxjs';
import ts from 'typescript';

const decorating = (decorator) => () => {
  class Stock {
    @decorator
    async deduct(skuId: string, count: number) {}
  }
};

describe('when the class is defined', () => {
  it.each([
    [Locked('stock:<skuID>'), /skuID.*parameters are: skuId, count/],
    [Locked('stock:<skuId'), /never closed.*parameters are: skuId, count/],
    [Locked(undefined), /the key must be a template/],
    [Locked('k', { timeout: 5 }), /no option 'timeout'.*wait/],
    [Locked('k', 5000), /must be an object/],
    [Locked('k', null), /must be an object/],
    [Locked('k', { wait: 'soon' }), /wait is 'soon'/],
    [Locked('k', { lease: 1 }), /lease is 1, .*milliseconds/],
    [Locked('k', { minHold: '2s', maxHold: '1s' }), /minHold .* maxHold/],
    [Locked('k', { onBusy: 'run' }), /onBusy is 'run'.*throw, skip/],
    [Locked('k', { onUnavailable: true }), /onUnavailable is true/],
    [Locked('k', { mode: 'read' }), /no option 'mode'/],
    [ReadLock('k', { permits: 2 }), /read lock has no permits/],
    [RunOnce('k', { remember: 'a while' }), /remember is 'a while'/],
    [RunOnce('k', { onDuplicate: 'run' }), /onDuplicate is 'run'/],
    [RunOnce(['a', 'b']), /one key/],
    [Locked('k', { remember: '1h' }), /no option 'remember'/],
    [Semaphore('k'), /needs permits/],
    [Semaphore('k', { permits: 0 }), /permits is 0/],
  ])('mistake %# names the method and the cause', (decorator, cause) => {
    expect(decorating(decorator)).toThrow(/^Stock\.deduct: /);
    expect(decorating(decorator)).toThrow(cause);
  });

  it('takes options as they come from the environment', () => {
    const options = { permits: ' 3 ', wait: '5000', lease: ' 1.5 MIN', fair: 'TRUE', onBusy: ' Skip' };
    expect(decorating(Semaphore('k', options))).not.toThrow();
  });

  // prettier-ignore
  it.each([
    ['Stock cannot', () => { @Locked('k') class Stock {} }],
    ['Stock cannot', () => { @applyDecorators(Locked('k')) class Stock {} }],
    ['Stock.total cannot', () => { class Stock { @Locked('k') get total() { return Promise.resolve(1); } } }],
    ['Stock.total cannot', () => { class Stock { @Locked('k') set total(value) {} } }],
    ['Stock.run cannot', () => { class Stock { @Locked('k') run = async () => {}; } }],
    ['Stock.run cannot', () => { class Stock { @Locked('k') static async run() {} } }],
    ['Stock.run cannot', () => { class Stock { async run(@Locked('k') id) {} } }],
    ['Stock.run: a generator', () => { class Stock { @Locked('k') *run() {} } }],
    ['Stock.run: a generator', () => { class Stock { @Locked('k') async *run() {} } }],
    ['must be async', () => { class Stock { @Locked('k') run(): number { return 1; } } }],
    ['must be async', () => { class Stock { @Locked('k') run(): string[] { return []; } } }],
    ['returns a promise', () => { class Stock { @RunOnce('k') run(): Observable<never> { return EMPTY; } } }],
    ['experimentalDecorators', () => Locked('k')(async () => {}, { kind: 'method', name: 'run' })],
  ])('place %# is refused: %s', (message, define) => {
    expect(define).toThrow(message);
  });

  it("keeps the method's name, length and kind", () => {
    class Stock {
      @Locked('k')
      async deduct(skuId, count) {}
    }
    const { name, length, constructor } = Stock.prototype.deduct;
    expect([name, length, constructor.name]).toEqual(['deduct', 2, 'AsyncFunction']);
  });
});

it('the compiler refuses methods that cannot be locked, and takes those that can', () => {
  const root = join(__dirname, '../..');
  const fixture = join(__dirname, 'fixtures/signatures.ts');
  const { config } = ts.readConfigFile(join(root, 'tsconfig.json'), ts.sys.readFile);
  const { options } = ts.convertCompilerOptionsFromJson(config.compilerOptions, root);
  const program = ts.createProgram([fixture], { ...options, noEmit: true, declaration: false });
  // A @ts-expect-error that finds no error is itself one.
  const errors = program.getSemanticDiagnostics(program.getSourceFile(fixture));
  expect(errors.map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, '\n'))).toEqual([]);
}, 60_000);
