import { RedlockStore } from 'nestjs-distributed-lock/core';

export const createStore = ({ urls }) => new RedlockStore(urls);
