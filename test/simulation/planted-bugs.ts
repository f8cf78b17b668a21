import type { LockStore, Operation, StoreListener } from 'nestjs-distributed-lock/core';
import type { Clock } from '../../lib/support/clock.js';
import { rewriting } from '../support/rewriting-store.js';
import type { Link } from './link.js';
import type { Theme } from './themes.js';
import type { Rule } from './world.js';

type Plant = (link: Link) => LockStore;

/** Changes the fields of every operation of one type. */
const sending =
  <T extends Operation['type']>(
    type: T,
    change: (operation: Extract<Operation, { type: T }>) => object,
  ): Plant =>
  (link) =>
    rewriting(link, (operation) =>
      operation.type === type ? { ...operation, ...change(operation as never) } : operation,
    );

const hearing =
  (change: (listener: StoreListener, clock: Clock) => Partial<StoreListener>): Plant =>
  (link) => ({
    clock: link.clock,
    connect: ({ listener, ...context }) =>
      link.connect({
        ...context,
        listener: {
          wake: (key, id) => listener.wake(key, id),
          granted: (...hint) => listener.granted(...hint),
          revoked: (key) => listener.revoked(key),
          resumed: () => listener.resumed(),
          reset: () => listener.reset(),
          ...change(listener, link.clock),
        },
      }),
  });

const ignore = () => undefined;

/** Mistakes that an engine or a store could make, each with the rule that must catch it. */
export const PLANTED_BUGS = {
  'two-exclusive-holders': {
    rule: 'exclusion',
    plant: sending('acquire', ({ permits }) => ({ permits: Math.max(permits, 2) })),
  },
  'one-permit-too-many': {
    rule: 'exclusion',
    theme: 'fair',
    plant: sending('acquire', ({ permits }) => ({ permits: permits === 2 ? 3 : permits })),
  },
  'renewal-extends-nothing': { rule: 'exclusion', plant: sending('renew', () => ({ lease: 0 })) },
  'hint-trusted-from-its-arrival': {
    rule: 'exclusion',
    theme: 'absence',
    plant: hearing((listener, clock) => ({
      granted: (key, id, token) => listener.granted(key, id, token, clock.now()),
    })),
  },
  'hint-trusted-before-the-replica-has-it': {
    rule: 'outcome',
    theme: 'failover',
    plant: (link) => Object.assign(link, { trustsHints: () => true }),
  },
  'hold-not-put-back-after-a-restart': { rule: 'exclusion', plant: hearing(() => ({ reset: ignore })) },
  'hint-with-an-old-token': {
    rule: 'tokens',
    plant: hearing((listener) => ({
      granted: (key, id, token, askedAt) => listener.granted(key, id, token - 5000, askedAt),
    })),
  },
  'release-always-confirms': {
    rule: 'resolved',
    theme: 'queue',
    plant: (link) =>
      rewriting(
        hearing(() => ({ revoked: ignore }))(link),
        (operation) => operation,
        (operation, reply) => (operation.type === 'release' && reply === 0 ? operation.token : reply),
      ),
  },
  'min-hold-not-sent': { rule: 'minHold', plant: sending('release', () => ({ keep: 0 })) },
  'late-copy-not-barred': { rule: 'leftovers', plant: sending('release', () => ({ bar: 0 })) },
  'wake-ignored': { rule: 'delay', plant: hearing(() => ({ wake: ignore })) },
  'newcomers-go-first': {
    rule: 'order',
    theme: 'fair',
    plant: sending('acquire', () => ({ returning: true })),
  },
  'returning-waiter-goes-last': {
    rule: 'order',
    theme: 'absence',
    plant: sending('acquire', () => ({ returning: false })),
  },
  'timers-run-late': {
    rule: 'deadline',
    plant(link) {
      const { clock } = link;
      const setTimer = clock.setTimer.bind(clock);
      clock.setTimer = (delay, callback) => setTimer(delay + 2500, callback);
      return link;
    },
  },
  'run-once-mark-not-kept': { rule: 'once', theme: 'once', plant: sending('advance', () => ({ ttl: 0 })) },
  'ticket-keeps-nothing': {
    rule: 'hand-off',
    theme: 'handOff',
    plant: sending('release', () => ({ keep: 1 })),
  },
  'claim-of-a-tick-not-kept': { rule: 'jobs', theme: 'jobs', plant: sending('advance', () => ({ ttl: 0 })) },
} satisfies Record<string, { rule: Rule; theme?: Theme; plant: Plant }>;
