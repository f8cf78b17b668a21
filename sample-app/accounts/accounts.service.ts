import { Injectable, UnprocessableEntityException } from '@nestjs/common';
import { Locked } from 'nestjs-distributed-lock';
import { Database } from '../database/database.js';

export interface Account {
  id: string;
  balance: number;
}

/** Customers' store credit. */
@Injectable()
export class AccountsService {
  constructor(private readonly database: Database) {}

  /** Takes both accounts or neither, so transfers in opposite directions cannot deadlock. */
  @Locked(['account:<from>', 'account:<to>'])
  async transfer(from: string, to: string, amount: number): Promise<Account[]> {
    return [await this.add(from, -amount), await this.add(to, amount)];
  }

  /** Called from `transfer`, this re-enters a lock that is already held, with no round trip. */
  @Locked('account:<id>')
  async add(id: string, amount: number): Promise<Account> {
    const balance = (await this.find(id)).balance + amount;
    if (balance < 0) throw new UnprocessableEntityException('The balance is too low.');
    await this.database.set(`account:${id}`, balance);
    return { id, balance };
  }

  async find(id: string): Promise<Account> {
    return { id, balance: (await this.database.get<number>(`account:${id}`)) ?? 0 };
  }
}
