import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import slotOf from 'cluster-key-slot';

/** How a hosted service differs from Redis. Each text is the error that it answers with. */
export interface VendorRules {
  /** Commands that it does not have, in lower case. */
  lacks?: string[];
  /** Lines that it leaves out of INFO. */
  hides?: string[];
  /** For a script whose keys are in several slots. */
  crossSlot?: (keys: string[]) => string;
  /** The last `{tag}` of a key picks its slot, not the first. */
  hashesLastTag?: boolean;
  noKey?: string;
  /** For every script that does not spell out `KEYS[n]` in each call. */
  checksScripts?: string;
  /** Commands that a script may not call, in upper case. */
  notInScripts?: Record<string, string>;
  hangsUpOn?: string;
  /** Scripts see a clock that is so many seconds ahead. */
  clockAhead?: number;
}

const sha1 = (text: string) => createHash('sha1').update(text, 'latin1').digest('hex');
const refusal = (text: string) => ['eval', 'return redis.error_reply(ARGV[1])', '0', text];

/** Takes one whole command off the start of `text`. */
function readCommand(text: string): [words: string[], rest: string] | undefined {
  let at = 0;
  const number = () => {
    const end = text.indexOf('\r\n', at);
    const value = end < 0 ? NaN : Number(text.slice(at + 1, end));
    at = end + 2;
    return value;
  };
  const words = [];
  for (let count = number(); words.length !== count;) {
    const length = Number.isNaN(count) ? NaN : number();
    if (!(at + length + 2 <= text.length)) return undefined;
    words.push(text.slice(at, at + length));
    at += length + 2;
  }
  return [words, text.slice(at)];
}

/**
 * Imitates a hosted service in front of a real Redis. It only rewrites commands, so that every answer comes from Redis
 * and in order: a command that the service would refuse becomes a script that returns the service's error.
 */
export class VendorProxy {
  port: number;
  private readonly sockets = new Set<Socket>();
  /** The hash of each script as Redis has it, by the hash that the client knows. */
  private readonly hashes = new Map<string, string>();
  private readonly listener = createServer({ noDelay: true }, (client) => this.accept(client));

  private constructor(
    private readonly targetPort: number,
    readonly rules: VendorRules,
  ) {}

  static async start(targetPort: number, rules: VendorRules) {
    const proxy = new VendorProxy(targetPort, { ...rules });
    await once(proxy.listener.listen(0, '127.0.0.1'), 'listening');
    proxy.port = (proxy.listener.address() as AddressInfo).port;
    return proxy;
  }

  get url() {
    return `redis://127.0.0.1:${this.port}`;
  }

  async stop() {
    for (const socket of this.sockets) socket.destroy();
    await new Promise((resolve) => this.listener.close(resolve));
  }

  private accept(client: Socket) {
    const server = connect({ host: '127.0.0.1', port: this.targetPort, noDelay: true });
    for (const socket of [client, server]) {
      this.sockets.add(socket.on('error', () => undefined));
      socket.on('close', () => [client, server].forEach((each) => this.sockets.delete(each.destroy())));
    }
    server.pipe(client);
    let unread = '';
    client.setEncoding('latin1').on('data', (text: string) => {
      unread += text;
      let output = '';
      for (let command = readCommand(unread); command; command = readCommand(unread)) {
        unread = command[1];
        if (command[0][0].toLowerCase() === this.rules.hangsUpOn) return void client.destroy();
        const words = this.rewrite(command[0]);
        output += `*${words.length}\r\n${words.map((word) => `$${word.length}\r\n${word}\r\n`).join('')}`;
      }
      server.write(output, 'latin1');
    });
  }

  private rewrite(words: string[]): string[] {
    const { lacks = [], hides } = this.rules;
    const name = words[0].toLowerCase();
    if (lacks.includes(name)) return refusal(`ERR unknown command '${name}'`);
    if (name === 'eval' || name === 'evalsha') return this.rewriteScript(name, words);
    if (name !== 'info' || !hides) return words;
    const filter = `local info = redis.call('INFO')
      for _, name in ipairs(ARGV) do info = info:gsub('\\n' .. name .. ':[^\\n]*', '') end
      return info`;
    return ['eval', filter, '0', ...hides];
  }

  private rewriteScript(name: string, [, script, count, ...rest]: string[]): string[] {
    const { noKey, crossSlot, hashesLastTag, checksScripts } = this.rules;
    const keys = rest.slice(0, Number(count));
    const slots = new Set(
      keys.map((key) => slotOf(hashesLastTag ? (/.*(\{.*\})/s.exec(key)?.[1] ?? key) : key)),
    );
    if (noKey && keys.length === 0) return refusal(noKey);
    if (crossSlot && slots.size > 1) return refusal(crossSlot(keys));
    if (name === 'evalsha') return [name, this.hashes.get(script) ?? '0'.repeat(40), count, ...rest];
    if (checksScripts && /call\('\w+', (?!KEYS\[\d)/.test(script)) return refusal(checksScripts);
    // The first line of a script is ours now, so one that starts with #!lua does not compile, as on Redis 6.
    const changed = this.prelude() + script;
    this.hashes.set(sha1(script), sha1(changed));
    return [name, changed, count, ...rest];
  }

  private prelude() {
    const { notInScripts = {}, clockAhead = 0 } = this.rules;
    return `local redis = (function(real)
      local refused = cjson.decode([[${JSON.stringify(notInScripts)}]])
      local function wrap(call, raises)
        return function(name, ...)
          if refused[name] and raises then error({ err = refused[name] }) end
          if refused[name] then return { err = refused[name] } end
          local reply = call(name, ...)
          if name == 'TIME' then reply[1] = tostring(reply[1] + ${clockAhead}) end
          return reply
        end
      end
      return setmetatable({ call = wrap(real.call, true), pcall = wrap(real.pcall) }, { __index = real })
    end)(redis)\n`;
  }
}
