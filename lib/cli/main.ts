#!/usr/bin/env node
import { run } from './program.js';

// A closed pipe reaches whoever writes. Unheard, the event would also end the process with a stack trace.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => undefined);

void run(process.argv.slice(2), process.env).then((code) => (process.exitCode = code));
