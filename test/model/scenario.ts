import fc from 'fast-check';

export const KEYS = ['a', 'b', 'c'];
export const REPLICAS = 3;
/** Far longer than a scenario, so that an orphaned grant is still there at its end. */
export const LONG_LEASE = 30_000;
export const SHORT_LEASE = 150;

const sometimes = <T>(arbitrary: fc.Arbitrary<T>) =>
  fc.oneof({ arbitrary: fc.constant(undefined), weight: 6 }, { arbitrary, weight: 1 });

const sharing = fc.constantFrom(
  {},
  {},
  {},
  { mode: 'read' },
  { mode: 'read' },
  { permits: 2 },
  { permits: 3 },
);

function options(wait: number) {
  return fc.record({
    wait: fc.constant(wait),
    lease: fc.constantFrom(LONG_LEASE, LONG_LEASE, LONG_LEASE, SHORT_LEASE),
    fair: sometimes(fc.constant(true)),
    reentrant: sometimes(fc.constant(false)),
    minHold: sometimes(fc.constantFrom(3, 30)),
    // It caps the lease too. A call that must get in needs one that outlasts a round trip on a busy machine.
    maxHold: sometimes(wait === Infinity ? fc.constant(SHORT_LEASE) : fc.constantFrom(30, 100)),
  });
}

/** A call and those made from its body. Only outermost calls wait without end: nested ones can deadlock. */
function call(depth: number) {
  return fc.record({
    delay: fc.constantFrom(0, 0, 0, 1, 5, 30, 100),
    keys: fc.oneof(fc.constantFrom(['a'], ['a'], ['b']), fc.shuffledSubarray(KEYS, { minLength: 1 })),
    sharing,
    options: fc
      .constantFrom(0, 3, 40, ...(depth === 0 ? [Infinity, Infinity, Infinity] : [150]))
      .chain(options),
    asHandle: fc.boolean(),
    detached: sometimes(fc.constant(true)),
    cancelAfter: sometimes(fc.nat(40)),
    releaseOnAbort: sometimes(fc.constant(true)),
    work: fc.constantFrom(0, 0, 0, 0, 0, 1, 1, 3, 10, 10, 40, 200),
    throws: sometimes(fc.constant(true)),
    /** Otherwise the nested calls may outlive the body. */
    awaitsNested: fc.boolean(),
    nested:
      depth < 2 ? fc.oneof(fc.constant([]), fc.array(call(depth + 1), { maxLength: 3 })) : fc.constant([]),
  });
}

const replica = fc.nat(REPLICAS - 1);

/** `late`: reported as failed, and applied afterwards all the same. */
const fault = fc.record({
  replica,
  at: fc.nat(300),
  lasts: fc.constantFrom(5, 50, 300),
  kind: fc.constantFrom('fail', 'fail', 'lose-reply', 'lose-reply', 'late', 'late', 'drop', 'no-hints'),
  types: fc.subarray(['acquire', 'renew', 'release'], { minLength: 1 }),
});

const shortCall = fc.record({
  keys: fc.constant(['a']),
  sharing: fc.oneof({ arbitrary: fc.constant({ mode: 'read' }), weight: 4 }, fc.constant({})),
  options: fc.record({
    wait: fc.constantFrom(3, 150, Infinity, Infinity),
    lease: fc.constant(LONG_LEASE),
    minHold: sometimes(fc.constant(3)),
  }),
  asHandle: fc.boolean(),
  work: fc.constantFrom(0, 0, 0, 1),
  nested: fc.constant([]),
});

/** Callers that make short calls in a loop, and so keep a grant through its lulls. */
const workers = fc.record({
  replica,
  count: fc.integer({ min: 2, max: 8 }),
  round: fc.array(shortCall, { minLength: 5, maxLength: 10 }),
});

export const scenarios = fc.record({
  workers: fc.array(workers, { maxLength: 2 }),
  calls: fc.array(fc.record({ replica, call: call(0) }), { minLength: 2, maxLength: 25, size: 'max' }),
  faults: fc.array(fault, { maxLength: 3 }),
  crash: sometimes(fc.record({ replica, at: fc.nat(200) })),
});
