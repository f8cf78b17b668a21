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

/** `emit()` of @nestjs/event-emitter. */
export const eventEmitter: Integration = ({ engine, hooks }, prototype, instance) => {
  if (!instance || !prototypeWith<EventEmitter2>(prototype, ['emit', 'emitAsync', 'onAny'])) return;
  hooks.add(instance as EventEmitter2, 'emit', (_, args, proceed) => engine.detached(() => proceed(args)));
};

/** The event bus of @nestjs/cqrs. */
export const cqrs: Integration = ({ engine, hooks }, prototype, instance) => {
  if (!instance || !prototypeWith<EventBus>(prototype, ['registerSagas', 'publishAll'])) return;
  hooks.add((instance as EventBus).subject$, 'next', (_, args, proceed) =>
    engine.detached(() => proceed(args)),
  );
};
