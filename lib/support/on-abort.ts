const listeners = new WeakMap<AbortSignal, Set<() => void>>();

/** Calls `callback` when `signal` aborts. Gives the function that stops listening. */
export function onAbort(signal: AbortSignal, callback: () => void): () => void {
  const callbacks = listeners.get(signal) ?? listenTo(signal);
  callbacks.add(callback);
  return () => callbacks.delete(callback);
}

/**
 * One listener for each signal: Node warns from the eleventh on, and removes them in linear time. It is made in a
 * function of its own, so that its closure cannot keep the first caller alive.
 */
function listenTo(signal: AbortSignal): Set<() => void> {
  const callbacks = new Set<() => void>();
  listeners.set(signal, callbacks);
  signal.addEventListener('abort', () => callbacks.forEach((each) => each()), { once: true });
  return callbacks;
}
