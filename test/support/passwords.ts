import fc from 'fast-check';

/** Matches any word of a password below. They look like a host and a port, and occur in no message. */
export const PIECES = /zqx|7391/i;

const word = fc.constantFrom('zqx', 'Zqx.io', '7391');
const marks = fc.string({ unit: fc.constantFrom(...'@:/?#&=,%+;[]\\"\' é'), minLength: 1, maxLength: 2 });

/** Words, with the characters between them that mean something in a connection string. */
export const passwords = fc
  .array(fc.tuple(fc.oneof(fc.constant(''), marks), word, fc.oneof(fc.constant(''), marks)), {
    minLength: 1,
    maxLength: 4,
  })
  .map((parts) => parts.flat().join(''));
