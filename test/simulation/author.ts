import type { Random } from './random.js';
import { type CallPlan, type Fault, KEYS, LONG_LEASE, type ScopePlan, type Step } from './scenario.js';

/** The times to draw from. Quick scenarios are about turns and round trips, slow ones about leases and idle waits. */
const TEMPOS = {
  quick: {
    delay: [0, 0, 0, 1, 5, 12, 30],
    work: [0, 0, 0, 1, 1, 3, 10, 12, 40, 200],
    wait: [0, 3, 40, 150],
    lease: [LONG_LEASE, LONG_LEASE, LONG_LEASE, 150],
    minHold: [3, 30],
    maxHold: [100, 150],
    lasts: [5, 50, 300, 1700, 2500],
    span: 60,
  },
  slow: {
    delay: [0, 0, 20, 300, 1400, 2000],
    work: [0, 5, 100, 700, 1600, 2500, 7000],
    wait: [0, 400, 2000, 10_000],
    lease: [LONG_LEASE, LONG_LEASE, 3000, 1000],
    minHold: [300, 2000],
    maxHold: [2000, 4000],
    lasts: [50, 700, 1700, 2500, 5000],
    span: 4000,
  },
};

/** Draws the parts of one scenario. */
export class Author {
  readonly processes: number;
  blocks = false;
  private readonly tempo: (typeof TEMPOS)['quick'];

  constructor(
    readonly random: Random,
    slow: boolean,
  ) {
    this.processes = random.between(2, 3);
    this.tempo = slow ? TEMPOS.slow : TEMPOS.quick;
  }

  process() {
    return this.random.between(0, this.processes - 1);
  }

  time(name: Exclude<keyof typeof this.tempo, 'span'>) {
    return this.random.pick(this.tempo[name]);
  }

  sometimes<T>(value: T) {
    return this.random.chance(1 / 7) ? value : undefined;
  }

  callers(least: number, most: number, step: () => Step) {
    return this.random.several(least, most, () => ({ process: this.process(), steps: [step()] }));
  }

  /** An exclusive call on the first key, with nothing in it. */
  plain(options: Partial<CallPlan['options']> = {}): CallPlan {
    return {
      delay: this.time('delay'),
      keys: ['a'],
      options: { wait: Infinity, lease: this.time('lease'), ...options },
      via: 'withLock',
      blind: this.random.chance(0.3),
      work: this.time('work'),
      nested: [],
    };
  }

  sharing() {
    const choices = [{}, {}, {}, { mode: 'read' }, { mode: 'read' }, { permits: 2 }, { permits: 3 }] as const;
    return this.random.pick(choices);
  }

  /** Any call. Only outermost ones wait without end, since nested ones can deadlock. */
  call(depth: number): CallPlan {
    const { random } = this;
    const plan = this.plain({
      ...this.sharing(),
      wait: depth === 0 && random.chance(0.5) ? Infinity : this.time('wait'),
      fair: this.sometimes(true),
      reentrant: this.sometimes(random.pick([false, 'wait'] as const)),
      keepUntilCommit: this.sometimes(false),
      minHold: this.sometimes(this.time('minHold')),
      maxHold: this.sometimes(this.time('maxHold')),
    });
    const keys = KEYS.filter(() => random.chance(0.6));
    plan.keys = random.chance(0.35) && keys.length > 0 ? keys : [random.pick(['a', 'a', 'b'])];
    plan.via = random.chance(0.3) ? 'acquire' : 'withLock';
    plan.detached = this.sometimes(true);
    plan.cancelAfter = this.sometimes(this.time('delay') + random.fraction() * 3);
    plan.onAbort = this.sometimes(random.pick(['listen', 'listen', 'release'] as const));
    plan.blind &&= !plan.onAbort;
    plan.blocks = this.sometimes(this.sometimes(true));
    this.blocks ||= plan.blocks === true;
    plan.throws = this.sometimes(true);
    plan.awaitsNested = random.chance(0.6);
    if (depth < 2 && random.chance(0.25))
      plan.nested = random.several(1, 3, () =>
        random.chance(0.1) ? this.scope(depth + 1) : this.call(depth + 1),
      );
    return plan;
  }

  once(depth: number): CallPlan {
    const plan = this.plain({ wait: depth === 0 ? Infinity : this.time('wait') });
    const remember = this.random.pick([60_000, 60_000, this.time('minHold')]);
    return { ...plan, keys: ['c'], via: 'runOnce', remember, throws: this.random.chance(0.3) };
  }

  scope(depth: number): ScopePlan {
    const { random } = this;
    const step = () => {
      if (depth < 2 && random.chance(0.1)) return this.scope(depth + 1);
      if (random.chance(0.15)) return this.once(1);
      return random.chance(0.5) ? this.call(depth + 1) : this.plain({ wait: this.time('wait') });
    };
    return {
      delay: this.time('delay'),
      via: random.pick(['deferRelease', 'openScope']),
      steps: random.several(1, 3, step),
      parallel: random.chance(0.4),
      work: this.time('work'),
      throws: random.chance(0.2),
    };
  }

  handOff(chain = true): CallPlan {
    const { random } = this;
    const resumer = () => ({
      process: this.process(),
      plan: chain && random.chance(0.2) ? this.handOff(false) : this.plain(),
    });
    return {
      ...this.plain(chain ? this.sometimes({ permits: 2 }) : {}),
      keys: this.sometimes(['a', 'b']) ?? ['a'],
      via: 'acquire',
      handOff: { ttl: random.pick([this.time('maxHold'), 10_000]), resumers: random.several(0, 2, resumer) },
    };
  }

  fault(kinds: readonly Fault['kind'][]): Fault {
    const { random } = this;
    const on = random.pick(['time', 'time', 'hint', 'reply'] as const);
    const types = ['acquire', 'renew', 'release', 'advance', 'ping'];
    return {
      kind: random.pick(kinds),
      process: this.process(),
      on,
      at: on === 'time' ? random.fraction() * this.tempo.span : random.between(1, on === 'hint' ? 3 : 12),
      lasts: this.time('lasts'),
      types: random.chance(0.4) ? types : types.filter(() => random.chance(0.5)),
      share: random.pick([1, 1, 0.5]),
    };
  }
}
