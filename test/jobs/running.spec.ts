import { AsyncLocalStorage } from 'node:async_hooks';
import { once } from 'node:events';
import { hostname } from 'node:os';
import { Inject, Module } from '@nestjs/common';
import { Locked, LockService, SingletonCron } from 'nestjs-distributed-lock';
import { of } from 'rxjs';
import { deferred } from '../support/wait.js';
import { pass, passUntil, settle } from './apps.js';
import { START, useEverySecond } from './every-second.js';

const { fleet, summary, replica } = useEverySecond();

describe('a tick', () => {
  it('reaches its lock through LockService.current(), with a rising token', async () => {
    const seen = [];
    const body = (locks) => {
      const { keys, held, signal, token } = locks.current();
      seen.push({ keys, held, aborted: signal.aborted, token });
    };
    await Promise.all([replica(body), replica(body)]);
    await pass(2000, 1000);
    expect(seen).toMatchObject(Array(2).fill({ keys: ['cron:Tasks.run'], held: true, aborted: false }));
    expect(seen[1].token).toBeGreaterThan(seen[0].token);
    expect([...fleet.errors, ...fleet.warnings]).toEqual([]);
  });

  it('that throws is reported with its error, and the next one runs', async () => {
    const error = new Error('no such table');
    const { app } = await replica(jest.fn().mockRejectedValueOnce(error));
    await pass(1000);
    expect(fleet.events[0].error).toBe(error);
    expect(await fleet.jobs(app)).toMatchObject([{ outcome: 'failed' }]);
    await pass(1000);
    expect(summary()).toEqual(['1 job-failed', '2 job-ran']);
  });

  it('fails if its method returns an Observable, whose work would run unlocked', async () => {
    await replica(() => of(1));
    await pass(1000);
    expect(fleet.events).toMatchObject([{ type: 'job-failed', error: { code: 'LOCK_USAGE' } }]);
  });

  it('is aborted after maxHold, and counts as failed even though its body returned', async () => {
    const { app } = await replica((locks) => once(locks.current().signal, 'abort'), { maxHold: 100 });
    await passUntil(() => fleet.events.length > 0);
    expect(fleet.events).toMatchObject([{ type: 'job-failed', error: { code: 'LOCK_LOST' } }]);
    await settle();
    expect(await fleet.jobs(app)).toMatchObject([{ outcome: 'failed' }]);
  });

  it('goes through the decorators above and below ours', async () => {
    const held = [];
    class Tasks {
      constructor(@Inject(LockService) readonly locks: LockService) {}

      @Locked('above')
      @SingletonCron('* * * * * *')
      @Locked('below')
      async run() {
        for await (const { key } of this.locks.list()) held.push(key);
      }
    }
    await fleet.boot([Tasks]);
    await pass(1000);
    expect(held.sort()).toEqual(['above', 'below', 'cron:Tasks.run']);
    expect(summary()).toEqual(['1 job-ran']);
  });

  it('does not inherit the async context of the run before, or of the caller that it waited for', async () => {
    const context = new AsyncLocalStorage();
    const seen = [];
    const { tasks } = await replica((_, gate) => {
      seen.push(context.getStore());
      context.enterWith('left over');
      return gate;
    });
    await pass(1000);
    const gate = deferred();
    void context.run('request', () => tasks.run(gate.promise));
    await pass(1000);
    gate.resolve();
    await pass(1000);
    expect(seen).toEqual([undefined, 'request', undefined, undefined]);
  });

  it('is recorded while it runs and when it ends, whatever ticks were skipped meanwhile', async () => {
    const gate = deferred();
    const { app } = await replica(() => gate.promise);
    await passUntil(() => fleet.events.length === 2);
    const run = {
      name: 'Tasks.run',
      schedule: '* * * * * * (UTC)',
      tick: START + 1000,
      nextDue: START + 2000,
      replica: `${hostname()}:${process.pid}`,
      paused: false,
    };
    expect(await fleet.jobs(app)).toEqual([{ ...run, outcome: 'running', duration: null }]);
    gate.resolve();
    await settle();
    expect(summary()).toEqual(['1 job-ran', '2 overlap', '3 overlap']);
    expect(await fleet.jobs(app)).toEqual([
      { ...run, outcome: 'succeeded', duration: fleet.events[2].duration },
    ]);
    expect(fleet.events[2].duration).toBeGreaterThan(150);
  });

  it('that is longer than its period never overlaps itself, and each tick it misses is reported once', async () => {
    const body = () => new Promise((resolve) => setTimeout(resolve, 2500));
    await Promise.all([replica(body), replica(body)]);
    await pass(6600, 100);
    expect(summary()).toEqual(['1 job-ran', '2 overlap', '3 overlap', '4 job-ran', '5 overlap', '6 overlap']);
  });

  it('of each of 1,000 methods runs once on three replicas', async () => {
    class Tasks {}
    const runs = Array(1000).fill(0);
    for (const index of runs.keys()) {
      const descriptor = { value: () => void runs[index]++, configurable: true, writable: true };
      Object.defineProperty(Tasks.prototype, index, descriptor);
      SingletonCron('* * * * * *')(Tasks.prototype, String(index), descriptor);
      Object.defineProperty(Tasks.prototype, index, descriptor);
    }
    await Promise.all([1, 2, 3].map(() => fleet.boot([Tasks])));
    await pass(1000);
    expect(new Set(runs)).toEqual(new Set([1]));
  });

  it('leaves two records, however often it has run', async () => {
    const { wire } = await replica(() => undefined, { name: 'report' });
    await pass(20_000, 1000);
    const written = wire.sent.filter((each) => each.type === 'advance' && each.version > 0);
    expect(new Set(written.map(({ key }) => key)).size).toBe(2);
  });
});

describe('a direct call', () => {
  it('runs every time with its arguments and result, and uses up no tick', async () => {
    const { tasks } = await replica((locks, ...args) => [locks.current().keys, args]);
    expect(await tasks.run('a')).toEqual([['cron:Tasks.run'], ['a']]);
    expect(await tasks.run('b')).toEqual([['cron:Tasks.run'], ['b']]);
    await pass(1000);
    expect(summary()).toEqual(['1 job-ran']);
  });

  it('waits for a tick that is running, here or elsewhere', async () => {
    const gate = deferred();
    const body = jest.fn(() => gate.promise);
    const replicas = [await replica(body), await replica(body, { disabled: true })];
    await pass(1000);
    const calls = replicas.map(({ tasks }) => tasks.run());
    await settle();
    expect(body).toHaveBeenCalledTimes(1);
    gate.resolve();
    await Promise.all(calls);
    expect(body).toHaveBeenCalledTimes(3);
  });

  it('does not run on an instance that Nest did not make', async () => {
    const body = jest.fn();
    const { Tasks } = await replica(body);
    await expect(new Tasks(undefined).run()).rejects.toThrow('Tasks.run needs a lock');
    expect(body).not.toHaveBeenCalled();
  });
});

describe('closing', () => {
  it('stops new ticks, and waits for the running one before any provider is destroyed', async () => {
    const log = [];
    const gate = deferred();
    const hooks = (name) => ({
      provide: name,
      useValue: { onModuleDestroy: () => void log.push(`${name} destroyed`) },
    });
    @Module({ providers: [hooks('database')] })
    class Database {}
    class Tasks {
      @SingletonCron('* * * * * *')
      async run() {
        log.push('started');
        await gate.promise;
        log.push('ended');
      }
    }
    const app = await fleet.boot([Tasks, hooks('mailer')], { imports: [Database] });
    await pass(1000);
    const closed = app.close();
    await pass(3000, 1000);
    gate.resolve();
    await closed;
    expect(log).toEqual(['started', 'ended', ...Array(2).fill(expect.stringContaining('destroyed'))]);
    expect(summary()).toEqual(['1 job-ran']);
    expect(jest.getTimerCount()).toBe(0);
  });

  it('gives up on a stuck run after one shutdownTimeout, and aborts its signal', async () => {
    let signal: AbortSignal;
    const stuck = (locks) => new Promise(() => (signal = locks.current().signal));
    const { app } = await replica(stuck, {}, { shutdownTimeout: 1000 });
    await passUntil(() => signal);
    const closed = app.close();
    await pass(950, 50);
    expect(signal.aborted).toBe(false);
    await pass(100, 50);
    await closed;
    expect(signal.aborted).toBe(true);
  });

  it('still runs a tick that it has claimed', async () => {
    const { app, wire } = await replica(() => undefined);
    let closed;
    wire.fault = (operation) => {
      if (operation.key.includes('-tick:')) closed ??= app.close();
      return undefined;
    };
    await pass(1000);
    await closed;
    expect(summary()).toEqual(['1 job-ran']);
  });
});
