import { Injectable } from '@nestjs/common';

/**
 * Makes the CommonJS and ES module builds export the same class: the one that was loaded first. Nest finds a
 * provider by the identity of its class, so an app that loads both builds could otherwise not inject it.
 * Write it above the other decorators.
 */
export function SharedBetweenBuilds(name: string): ClassDecorator {
  const key = Symbol.for(`nestjs-distributed-lock:${name}`);
  // Kept on a function of Nest, which both builds load once.
  return (type) => {
    if (!Reflect.hasOwnMetadata(key, Injectable)) Reflect.defineMetadata(key, type, Injectable);
    return Reflect.getOwnMetadata(key, Injectable) as typeof type;
  };
}
