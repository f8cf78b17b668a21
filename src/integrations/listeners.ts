import type { Integration } from './integration.js';
import { prototypeWith } from './method-hooks.js';

// Nobody awaits these listeners, so they run beside the code that fired them. If they re-entered its locks, both
// would be inside at once. What the emitter does await, such as `emitAsync` or a command, is left alone.

interface EventEmitter2 {
  emit(): boolean;
}

interface EventBus {
  registerSagas(): void;
  /** Feeds the handlers and sagas in this process, whichever publisher the app uses. */
  subject$: { next(): void };
}

/** `emit()` of @nestjs/event-emitter. On the prototype, so that a test's spy on the instance stays in place. */
export const eventEmitter: Integration = ({ engine, hooks }, prototype) => {
  const owner = prototypeWith<EventEmitter2>(prototype, ['emit', 'emitAsync', 'onAny']);
  if (owner) hooks.add(owner, 'emit', (_, args, proceed) => engine.detached(() => proceed(args)));
};

/** The event bus of @nestjs/cqrs. */
export const cqrs: Integration = ({ engine, hooks }, prototype, instance) => {
  const subject =
    prototypeWith<EventBus>(prototype, ['registerSagas', 'publishAll']) &&
    (instance as EventBus | undefined)?.subject$;
  if (subject) hooks.add(subject, 'next', (_, args, proceed) => engine.detached(() => proceed(args)));
};
