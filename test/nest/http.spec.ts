import {
  Catch,
  ConflictException,
  Controller,
  Get,
  Header,
  HttpException,
  Inject,
  Module,
  Param,
  Res,
  UseFilters,
} from '@nestjs/common';
import { APP_FILTER, BaseExceptionFilter, ExternalContextCreator, HttpAdapterHost } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { DistributedLockModule, LockBusyError, Locked, LockService, RunOnce } from 'nestjs-distributed-lock';
import { lastValueFrom, Observable, of } from 'rxjs';
import { freePort } from '../support/server-process.js';
import { deferred, until } from '../support/wait.js';
import { failureOf, memoryLocks, useApps } from './app.js';

const { boot, listen } = useApps();

@Catch()
class Teapot {
  constructor(private readonly host: HttpAdapterHost) {}

  catch(error, host) {
    this.host.httpAdapter.reply(host.switchToHttp().getResponse(), { caught: error.code }, 418);
  }
}

@Controller()
class Users {
  @Inject(LockService) locks;

  @Get('visit/:id')
  @Locked('user:<id>', { wait: 0 })
  async visit(@Param('id') id) {
    return { id };
  }

  @Get('stream/:id')
  @Locked('user:<id>', { wait: 0 })
  stream(@Param('id') id): Observable<unknown> {
    return of({ id });
  }

  @Get('lose/:id')
  @Locked('user:<id>')
  async lose(@Param('id') id) {
    await this.locks.forceRelease(`user:${id}`);
    return { id };
  }

  @Get('bad-key/:id')
  @Locked('user:<id>:<id.missing>')
  async badKey(@Param('id') id) {}

  @Get('deadlock/:id')
  @Locked('user:<id>')
  @Locked('user:<id>', { reentrant: false })
  async deadlock(@Param('id') id) {}

  @Get('once')
  @RunOnce('once')
  async once() {
    return {};
  }

  @Get('conflict')
  @Locked('k')
  async conflict() {
    throw new ConflictException('Sold out');
  }

  @Get('filtered/:id')
  @UseFilters(Teapot)
  filtered(@Param('id') id) {
    return this.visit(id);
  }

  @Get('partial/:id')
  partial(@Param('id') id, @Res() response) {
    (response.raw ?? response).write('the first half');
    return this.visit(id);
  }
}

const BUSY = { status: 409, body: { statusCode: 409, code: 'LOCK_BUSY', message: 'The lock is busy.' } };

describe.each([
  ['Express', ExpressAdapter],
  ['Fastify', FastifyAdapter],
])('on %s', (_, Adapter) => {
  /** An app in which the user 'secret' is busy. */
  async function serve({ imports = [memoryLocks()], providers = [] } = {}, configure?) {
    const server = await listen({ imports, providers, controllers: [Users] }, new Adapter(), configure);
    await server.locks.acquire('user:secret');
    return server;
  }

  it.each(['visit', 'stream'])('answers a busy lock with 409 (%s)', async (route) => {
    const { get } = await serve();
    expect(await get(`/${route}/free`)).toEqual({ status: 200, body: { id: 'free' } });
    expect(await get(`/${route}/secret`)).toEqual(BUSY);
  });

  it.each([
    ['lose', 'LOCK_LOST'],
    ['bad-key', 'LOCK_KEY_INVALID'],
    ['deadlock', 'LOCK_DEADLOCK'],
  ])('answers %s with a bare 500', async (route, code) => {
    const { get } = await serve();
    const body = { statusCode: 500, code, message: 'Internal Server Error' };
    expect(await get(`/${route}/private`)).toEqual({ status: 500, body });
  });

  it('boots with Redis down, and answers a bare 503', async () => {
    const locks = DistributedLockModule.forRoot({ redis: `redis://:hunter2@127.0.0.1:${await freePort()}` });
    const { get } = await listen({ imports: [locks], controllers: [Users] }, new Adapter());
    const body = { statusCode: 503, code: 'LOCK_UNAVAILABLE', message: 'Service Unavailable' };
    expect(await get('/visit/secret')).toEqual({ status: 503, body });
  });

  it("leaves the body's own exception alone", async () => {
    const { get } = await serve();
    expect(await get('/conflict')).toMatchObject({ status: 409, body: { message: 'Sold out' } });
  });

  it('answers for middleware too', async () => {
    @Module({})
    class Gate {
      @Inject(LockService) locks;

      configure(consumer) {
        consumer.apply(() => this.locks.acquire('user:secret', { wait: 0 })).forRoutes(Users);
      }
    }
    const { get } = await serve({ imports: [memoryLocks(), Gate] });
    expect(await get('/visit/free')).toEqual(BUSY);
  });

  it('breaks off a response that has begun, so that it does not look complete', async () => {
    const { url } = await serve();
    const reading = fetch(`${url}/partial/secret`).then((response) => response.text());
    await expect(reading).rejects.toMatchObject({ name: 'TypeError' });
  });

  it('still gives locks to a request that is in flight when the app closes', async () => {
    const [arrived, closing] = [deferred(), deferred()];
    @Controller()
    class Slow {
      @Inject(LockService) locks;

      @Get()
      @Header('Connection', 'close')
      async late() {
        arrived.resolve();
        await closing.promise;
        return this.locks.withLock('k', (lock) => lock.keys);
      }
    }
    const { app, get } = await listen({ imports: [memoryLocks()], controllers: [Slow] }, new Adapter());
    const answer = get('/');
    await arrived.promise;
    const closed = app.close();
    await until(() => !app.getHttpServer().listening);
    closing.resolve();
    expect(await answer).toEqual({ status: 200, body: ['k'] });
    await closed;
  });

  it("lets the app's own filter win, however it is registered", async () => {
    const filter = { provide: APP_FILTER, useClass: Teapot };
    @Module({ providers: [filter] })
    class Filters {}
    const caught = { status: 418, body: { caught: 'LOCK_BUSY' } };

    expect(await (await serve()).get('/filtered/secret')).toEqual(caught);
    for (const { get } of [
      await serve({ providers: [filter] }),
      await serve({ imports: [Filters, memoryLocks()] }),
      await serve({ imports: [memoryLocks(), Filters] }),
      await serve({}, (app) => app.useGlobalFilters(new Teapot(app.get(HttpAdapterHost)))),
    ]) {
      expect(await get('/visit/secret')).toEqual(caught);
    }
  });

  it('keeps 409 and 503 behind the usual catch-all filter, and leaves the rest unexpected', async () => {
    @Catch()
    class CatchAll {
      constructor(private readonly host: HttpAdapterHost) {}

      catch(error, host) {
        const [status, body] =
          error instanceof HttpException
            ? [error.getStatus(), error.getResponse()]
            : [500, { unexpected: true }];
        this.host.httpAdapter.reply(host.switchToHttp().getResponse(), body, status);
      }
    }
    const providers = [{ provide: APP_FILTER, useClass: CatchAll }];
    const { get } = await serve({ providers });
    expect(await get('/visit/secret')).toEqual(BUSY);
    await get('/once');
    expect(await get('/once')).toMatchObject({ status: 409, body: { code: 'LOCK_DUPLICATE' } });
    expect(await get('/lose/other')).toEqual({ status: 500, body: { unexpected: true } });

    const imports = [DistributedLockModule.forRoot({ redis: `redis://127.0.0.1:${await freePort()}` })];
    const down = await listen({ imports, providers, controllers: [Users] }, new Adapter());
    const body = { statusCode: 503, code: 'LOCK_UNAVAILABLE', message: 'Service Unavailable' };
    expect(await down.get('/visit/secret')).toEqual({ status: 503, body });
  });

  it("keeps the status, and shows no key, behind a filter that extends Nest's own", async () => {
    @Catch()
    class Reporting extends BaseExceptionFilter {}
    const { get } = await serve({ providers: [{ provide: APP_FILTER, useClass: Reporting }] });
    const answers = [await get('/visit/secret'), await get('/lose/secret-too')];
    expect(answers.map(({ status }) => status)).toEqual([409, 500]);
    expect(JSON.stringify(answers)).not.toContain('secret');
  });
});

describe('outside HTTP', () => {
  /** Calls a busy handler the way that Nest's GraphQL module and queue integrations do. */
  async function handle(type) {
    const app = await boot({ imports: [memoryLocks()], providers: [Users] });
    const users = app.get(Users);
    await users.locks.acquire('user:secret');
    const handler = app
      .get(ExternalContextCreator)
      .create(users, users.visit, 'visit', undefined, undefined, undefined, undefined, undefined, type);
    return handler('secret');
  }

  it('a GraphQL client gets the code, and no key', async () => {
    const error = await failureOf(handle('graphql'));
    expect({ ...error }).toEqual({ extensions: { code: 'LOCK_BUSY' } });
  });

  it('an RPC client gets the code, and no key', async () => {
    const error = await failureOf(handle('rpc').then(lastValueFrom));
    expect(error).toEqual({ status: 'error', code: 'LOCK_BUSY', message: 'The lock is busy.' });
  });

  it('a queue consumer gets the error itself', async () => {
    await expect(handle('queue')).rejects.toThrow(LockBusyError);
  });
});
