/** An item that carries its own links, so it can be in one `List` at a time. */
export interface Linked<T> {
  previous: T | undefined;
  next: T | undefined;
}

/** A queue whose items can leave from the middle at no cost. Far lighter than a `Set`, and there is one per key. */
export class List<T extends Linked<T>> {
  first: T | undefined = undefined;
  last: T | undefined = undefined;
  size = 0;

  push(item: T): void {
    item.previous = this.last;
    if (this.last) this.last.next = item;
    else this.first = item;
    this.last = item;
    this.size++;
  }

  remove(item: T): void {
    const { previous, next } = item;
    if (previous) previous.next = next;
    else this.first = next;
    if (next) next.previous = previous;
    else this.last = previous;
    item.previous = item.next = undefined;
    this.size--;
  }

  /** A copy, for loops that change the list. */
  toArray(): T[] {
    const items: T[] = [];
    for (let item = this.first; item; item = item.next) items.push(item);
    return items;
  }
}
