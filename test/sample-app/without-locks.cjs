// Preloaded into the demo and its replicas: every decorated method runs with no lock.
const { LockEngine } = require('nestjs-distributed-lock');

LockEngine.prototype.withTerms = LockEngine.prototype.runOnceWithTerms = async (key, body) => body();
