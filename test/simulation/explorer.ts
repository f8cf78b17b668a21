import { explore } from './explore.js';
import { simulate } from './simulation.js';

// Plays scenarios for the spec. Jest's sandbox would make them several times slower.
Error.stackTraceLimit = 0;

process.on('message', async ({ traces, exploration }) => {
  const results = [];
  for (const seed of traces ?? []) results.push((await simulate(seed, { trace: true })).trace);
  process.send({ type: 'result', result: exploration ? await explore(exploration) : results });
});
