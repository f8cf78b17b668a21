import {
  type Attributes,
  type Context,
  context,
  type Span,
  SpanStatusCode,
  trace,
  type Tracer,
} from '@opentelemetry/api';
import { LockError } from '../../lib/errors.js';
import type { CallFacts, EventBus, LockEvent } from '../../lib/events.js';

interface TracedCall {
  /** The caller's context. The lock may be handed over, and released, from another caller's. */
  readonly parent: Context;
  readonly attributes: Attributes;
  /** The wait, and then the hold. */
  span: Span;
}

/** Turns the events of each call into its spans. */
export class LockTracer {
  private readonly calls = new Map<number, TracedCall>();

  constructor(
    private readonly tracer: Tracer,
    private readonly recordKeys: boolean,
  ) {}

  /** Does nothing if the app has a tracer already. */
  attach(events: EventBus): void {
    if (events.aroundBody) return;
    events.aroundBody = (id, start) => {
      const call = this.calls.get(id);
      if (call) context.with(trace.setSpan(call.parent, call.span), start);
      else start();
    };
    events.subscribe((event) => this.follow(event), {
      onClose: () => this.calls.forEach((_, id) => this.end(id)),
    });
  }

  private follow(event: LockEvent): void {
    if (event.type === 'waiting') return this.begin(event);
    if (event.type === 'handed-off') return this.handedOff(event);
    if (!('call' in event)) return;
    const call = this.calls.get(event.call);
    if (!call) return;
    const { span } = call;
    switch (event.type) {
      case 'acquired': {
        span.setAttribute('lock.outcome', event.type).end();
        const attributes = {
          ...call.attributes,
          'lock.token': event.token,
          ...(event.resumed && { 'lock.resumed': true }),
        };
        call.span = this.tracer.startSpan('lock.hold', { attributes }, call.parent);
        break;
      }
      case 'failed':
      case 'busy':
        span.setAttribute('lock.outcome', event.type);
        // Busy is an answer, and a cancelled wait is the caller's wish: neither is the lock's failure.
        if (event.type === 'failed' && event.error instanceof LockError)
          fail(span, event.error.code, event.error.message);
        return this.end(event.call);
      case 'lost':
        span.addEvent('lock.lost', { 'lock.loss_reason': event.reason });
        return fail(span, 'LOCK_LOST', `The lock was lost: ${event.reason}.`);
      case 'duplicate':
        span.setAttribute('lock.duplicate', true);
        break;
      case 'held-too-long':
        span.addEvent('lock.held_too_long');
        break;
      case 'released':
        return this.end(event.call);
    }
  }

  /** A span of its own, because the hold has ended by the time that the store confirms the hand-off. */
  private handedOff(event: CallFacts & { token: number; ttl: number }): void {
    const attributes = { ...this.attributesOf(event), 'lock.token': event.token, 'lock.ttl': event.ttl };
    this.tracer.startSpan('lock.hand_off', { attributes }).end();
  }

  private attributesOf({ keys, name, mode }: CallFacts): Attributes {
    const attributes: Attributes = { 'lock.name': name, 'lock.mode': mode, 'lock.key_count': keys.length };
    if (this.recordKeys) attributes['lock.keys'] = [...keys];
    return attributes;
  }

  private begin(facts: CallFacts): void {
    const parent = context.active();
    const attributes = this.attributesOf(facts);
    this.calls.set(facts.call, {
      parent,
      attributes,
      span: this.tracer.startSpan('lock.wait', { attributes }, parent),
    });
  }

  private end(id: number): void {
    const call = this.calls.get(id);
    this.calls.delete(id);
    call?.span.end();
  }
}

function fail(span: Span, code: string, message: string): void {
  span.setAttribute('error.type', code).setStatus({ code: SpanStatusCode.ERROR, message });
}
