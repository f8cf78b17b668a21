import { execFileSync } from 'node:child_process';
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { findOrInstall } from './install.js';
import { serverFolder } from './server-folder.js';

const openssl = findOrInstall({ name: 'openssl', apt: ['openssl'], conda: ['openssl'] });

/** A self-signed certificate for this machine, in files that a database may read. It goes after the tests. */
export function useCertificate() {
  const folder = serverFolder('tls');
  const request = 'req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -days 1 -subj /CN=test';
  const names = ['-addext', 'subjectAltName=IP:127.0.0.1,DNS:localhost'];
  execFileSync(openssl, [...request.split(' '), ...names], { ...folder, stdio: 'ignore' });
  afterAll(() => rmSync(folder.cwd, { recursive: true, force: true }));
  const [cert, key] = ['cert', 'key'].map((name) => join(folder.cwd, name));
  return { cert, key, ca: readFileSync(cert, 'utf8') };
}
