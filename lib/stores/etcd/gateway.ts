import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { text as readText } from 'node:stream/consumers';
import { toError } from '../../errors.js';
import { withTlsAdvice } from '../../settings/tls.js';
import { watchForSilence } from '../silence.js';
import { StoreError } from '../store.js';
import type { EtcdSettings } from '../../settings/etcd.js';

const STALE_TOKEN = /invalid auth token|revision (of auth store|in header) is old|user name is empty/;
const NEEDS_AN_OPERATOR = /permission denied|authentication failed|user name is empty|CommonName|^HTTP 404/;

/** An answer from etcd that says no. The member is fine, unless `status` is 500 or more. */
class Refusal extends StoreError {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message, { permanent: NEEDS_AN_OPERATOR.test(message) });
  }
}

/** etcd's API as JSON over HTTP. It stays with one member until that fails, and logs in when it has to. */
export class Gateway {
  private readonly transport: typeof http | typeof https;
  private agent: http.Agent;
  private member = 0;
  /** Leaving a member cuts its other requests short, and their own errors would not say why. */
  private whyLeft: unknown;
  private token: Promise<string> | undefined;
  /** From then on, a broken connection is no sign of a wrong TLS setting. */
  private answeredOnce = false;
  private closed = false;

  constructor(private readonly settings: EtcdSettings) {
    this.transport = settings.endpoints[0]?.startsWith('https:') ? https : http;
    this.agent = this.newAgent();
  }

  /** Gives the reply, and its `Date` header as a time. */
  call<T>(path: string, body: object): Promise<{ reply: T; date: number }> {
    return this.withToken((token) => this.send(path, body, token, readReply<T>));
  }

  /** Gives the reply as soon as it begins. It ends when the gateway leaves the member, or closes. */
  stream(path: string, body: object): Promise<IncomingMessage> {
    return this.withToken((token) => this.send(path, body, token, (response) => response));
  }

  close(): void {
    this.closed = true;
    this.agent.destroy();
  }

  private newAgent(): http.Agent {
    return new this.transport.Agent({ ...this.settings.tls, keepAlive: true, noDelay: true });
  }

  private async withToken<T>(request: (token: string) => Promise<T>): Promise<T> {
    if (!this.settings.user) return request('');
    for (let retried = false; ; retried = true) {
      const token = (this.token ??= this.logIn(this.settings.user));
      try {
        return await request(await token);
      } catch (error) {
        const stale = STALE_TOKEN.test(toError(error).message);
        const unusable = stale || (await token.catch(() => undefined)) === undefined;
        if (unusable && this.token === token) this.token = undefined;
        if (!stale || retried) throw error;
      }
    }
  }

  private async logIn(user: object): Promise<string> {
    try {
      return (await this.send('auth/authenticate', user, '', readReply<{ token: string }>)).reply.token;
    } catch (error) {
      // So that replicas can be given their password before the cluster asks for one.
      if (toError(error).message.includes('authentication is not enabled')) return '';
      throw error;
    }
  }

  private async send<T>(
    path: string,
    body: object,
    token: string,
    read: (response: IncomingMessage) => T | Promise<T>,
  ): Promise<T> {
    if (this.closed) throw new StoreError('the app has closed', { untouched: true });
    const { agent, settings } = this;
    // Without the first header, a member that is cut off from its cluster would keep the request waiting.
    const headers = { 'grpc-metadata-hasleader': 'true', ...(token && { authorization: token }) };
    const url = `${settings.endpoints[this.member]}/v3/${path}`;
    const request = this.transport.request(url, { method: 'POST', agent, headers });
    const answered = watchForSilence('etcd', (failure) => request.destroy(failure));
    try {
      const response = await new Promise<IncomingMessage>((resolve, reject) =>
        request.on('response', resolve).on('error', reject).end(JSON.stringify(body)),
      );
      this.answeredOnce = true;
      if (response.statusCode !== 200) throw await readRefusal(response);
      return await read(response);
    } catch (error) {
      if (error instanceof Refusal && error.status < 500) throw error;
      const advised = withTlsAdvice(error, this.transport === https, 'write the endpoint with https://');
      this.leaveMember(agent, this.answeredOnce ? error : advised);
      throw this.whyLeft;
    } finally {
      answered();
    }
  }

  private leaveMember(agent: http.Agent, failure: unknown): void {
    if (agent !== this.agent) return;
    this.whyLeft = failure;
    agent.destroy();
    this.agent = this.newAgent();
    this.member = (this.member + 1) % this.settings.endpoints.length;
  }
}

async function readReply<T>(response: IncomingMessage): Promise<{ reply: T; date: number }> {
  const reply = JSON.parse(await readText(response)) as T;
  const date = Date.parse(response.headers.date ?? '');
  if (Number.isNaN(date)) throw new Error("etcd's answer has no Date header; a proxy may have removed it");
  return { reply, date };
}

async function readRefusal(response: IncomingMessage): Promise<Refusal> {
  const status = response.statusCode ?? 500;
  const text = await readText(response);
  // etcd's own messages are fixed phrases. Anything else may quote the request.
  const known = /etcdserver: [\w ,:]+|CommonName of client[\w ,]+/.exec(text)?.[0];
  const hint = status === 404 ? ": is this etcd's client port, with the gRPC gateway enabled?" : '';
  return new Refusal(status, known ?? `HTTP ${status} from etcd${hint}`);
}
