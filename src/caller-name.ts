import { basename } from 'node:path';
import { now } from '../lib/support/clock.js';

/** For how many milliseconds further calls with the same callback text keep the name that was last read. */
const REUSE_FOR = 10;
const MAX_LENGTH = 200;

let last = { text: '', name: '', until: 0 };

/**
 * Names the code that called `entry`, as `Class.method`, or else by its file. Reading the stack takes
 * about 5 µs, so a loop that passes the same `callback` again and again has it read only now and then.
 */
export function callerName(entry: object, callback?: unknown): string {
  if (typeof callback !== 'function') return readName(entry);
  const text = Function.prototype.toString.call(callback);
  const time = now();
  if (text !== last.text || time > last.until)
    last = { text, name: readName(entry), until: time + REUSE_FOR };
  return last.name;
}

function readName(entry: object): string {
  const site = callSiteBelow(entry);
  const [type, name] = [site?.getTypeName(), site?.getFunctionName()];
  if (!name) return basename(site?.getFileName() ?? 'LockService');
  return (type ? `${type}.${name}` : name).slice(0, MAX_LENGTH);
}

/** Through V8's stack trace API, which spares formatting the stack as text. */
function callSiteBelow(entry: object): NodeJS.CallSite | undefined {
  // eslint-disable-next-line @typescript-eslint/unbound-method -- it is only put back
  const { prepareStackTrace, stackTraceLimit } = Error;
  const holder: { stack?: NodeJS.CallSite[] } = {};
  Error.prepareStackTrace = (_, sites) => sites;
  Error.stackTraceLimit = 1;
  try {
    Error.captureStackTrace(holder, entry as () => void);
    return holder.stack?.[0];
  } finally {
    Error.prepareStackTrace = prepareStackTrace;
    Error.stackTraceLimit = stackTraceLimit;
  }
}
