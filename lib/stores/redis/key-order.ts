import type { Operation } from '../operations.js';

/** Keeps the operations on one key in order when they travel by several routes. */
export class KeyOrder<Route> {
  /** The operations that the server may not have applied yet. One that has not been sent has no route. */
  private readonly byKey = new Map<string, { operation: Operation; route: Route | undefined }[]>();

  get isEmpty(): boolean {
    return this.byKey.size === 0;
  }

  add(operation: Operation): void {
    const entry = { operation, route: undefined };
    if (!this.byKey.get(operation.key)?.push(entry)) this.byKey.set(operation.key, [entry]);
  }

  /**
   * Picks the route for an operation that was added: that of the earlier operations that it must follow, or else
   * `preferred`. Gives nothing while it has to wait, because they are on a route that it cannot use.
   */
  assign(
    operation: Operation,
    preferred: Route | undefined,
    canUse: (route: Route) => boolean,
  ): Route | undefined {
    let followed: Route | undefined;
    for (const entry of this.byKey.get(operation.key) ?? []) {
      if (entry.operation === operation && entry.route === undefined)
        return (entry.route = followed ?? preferred);
      if (mayOvertake(operation, entry.operation)) continue;
      if (entry.route === undefined || !canUse(entry.route) || (followed ?? entry.route) !== entry.route)
        break;
      followed = entry.route;
    }
    return undefined;
  }

  /** The operation has been answered, or has failed. */
  remove(operation: Operation): void {
    const entries = this.byKey.get(operation.key) ?? [];
    if (entries.length <= 1) this.byKey.delete(operation.key);
    else
      entries.splice(
        entries.findIndex((entry) => entry.operation === operation),
        1,
      );
  }
}

/** A holder does not wait for the operations of other ids. Going first can only let them in sooner. */
function mayOvertake(later: Operation, earlier: Operation): boolean {
  if (later.type !== 'release' && later.type !== 'renew') return false;
  if (earlier.type === 'inspect') return false;
  if (earlier.type === 'advance') return true;
  return earlier.id !== later.id && (earlier.type !== 'acquire' || earlier.resume !== later.id);
}
