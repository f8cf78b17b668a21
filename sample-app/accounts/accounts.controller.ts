import { Body, Controller, Get, Param, Post } from '@nestjs/common';
import { readCount, readId } from '../input.js';
import { type Account, AccountsService } from './accounts.service.js';

@Controller()
export class AccountsController {
  constructor(private readonly accounts: AccountsService) {}

  @Get('accounts/:id')
  find(@Param('id') id: string): Promise<Account> {
    return this.accounts.find(readId('id', id));
  }

  @Post('accounts/:id/deposits')
  deposit(@Param('id') id: string, @Body('amount') amount: unknown): Promise<Account> {
    return this.accounts.add(readId('id', id), readCount('amount', amount, 1));
  }

  @Post('transfers')
  transfer(
    @Body('from') from: unknown,
    @Body('to') to: unknown,
    @Body('amount') amount: unknown,
  ): Promise<Account[]> {
    return this.accounts.transfer(readId('from', from), readId('to', to), readCount('amount', amount, 1));
  }
}
