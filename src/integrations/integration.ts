import type { LockEngine } from '../../lib/engine/engine.js';
import type { MethodHooks } from './method-hooks.js';
import type { Transactions } from './transactions.js';

/** What one app lends to its integrations. */
export interface IntegrationContext {
  readonly engine: LockEngine;
  readonly hooks: MethodHooks;
  readonly transactions: Transactions;
}

/**
 * Looks at one provider of the app, and hooks it if it belongs to the integration's library. It is called with the
 * prototype alone while the app is being built, and again with the instance when the app starts.
 */
export type Integration = (context: IntegrationContext, prototype: object, instance?: object) => void;
