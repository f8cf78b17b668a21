// A replica of a shop whose stock is a file. It sells until the stock is gone, then closes its app.
import 'reflect-metadata';
import { readFile, writeFile } from 'node:fs/promises';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { DistributedLockModule, Locked, LockService } from 'nestjs-distributed-lock';
import { sleep } from '../../support/wait.js';

const { module: storeModule, settings, prefix, file, locked } = JSON.parse(process.argv[2]);
const BUYERS = 4;

async function sellOne() {
  const left = Number(await readFile(file, 'utf8'));
  if (left <= 0) return false;
  await sleep(2);
  await writeFile(file, String(left - 1).padStart(8), { flag: 'r+' });
  return true;
}

@Injectable()
class Stock {
  @Locked('stock:<sku>', { wait: '40s' })
  async sell(sku: string) {
    return sellOne();
  }
}

async function main() {
  const store = await module.require(storeModule).createStore(settings);
  @Module({ imports: [DistributedLockModule.forRoot({ store, prefix })], providers: [Stock] })
  class Shop {}
  const app = await NestFactory.createApplicationContext(Shop, { logger: false, abortOnError: false });
  await app.get(LockService).withLock('warm-up', () => undefined, { wait: '40s' });
  process.send({ type: 'ready' });
  await new Promise((resolve) => process.once('message', resolve));

  let sold = 0;
  const buyer = async () => {
    while (await (locked ? app.get(Stock).sell('tea') : sellOne())) sold++;
  };
  await Promise.all(Array.from({ length: BUYERS }, buyer));
  await app.close();
  process.send({ type: 'closed', sold }, () => process.disconnect());
}

void main();
