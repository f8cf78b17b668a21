import { type BeforeApplicationShutdown, Inject, Injectable, Logger } from '@nestjs/common';
import { LockService, SingletonCron } from 'nestjs-distributed-lock';
import { Database } from '../database/database.js';

/** Provides the name of this replica. */
export const REPLICA = Symbol('replica');
const JOB = 'shop-statistics';
const RUNS_KEPT = 60;

export interface Run {
  /** When the run was scheduled, in milliseconds since the epoch. */
  tick: number;
  replica: string;
}

export interface Statistics {
  orders: number;
  /** The latest runs of the job, oldest first. */
  runs: Run[];
}

@Injectable()
export class StatisticsService implements BeforeApplicationShutdown {
  private readonly logger = new Logger('Statistics');
  private noting: Promise<void> | undefined;

  constructor(
    private readonly database: Database,
    locks: LockService,
    @Inject(REPLICA) replica: string,
  ) {
    locks.events$.subscribe((event) => {
      if (event.type !== 'job-ran' || event.job !== JOB) return;
      this.noting = database
        .append('statistics:runs', { tick: event.tick, replica }, RUNS_KEPT)
        .catch((error: Error) => this.logger.error(error.message));
    });
  }

  /** Every replica has this schedule, and each tick runs on one of them. */
  @SingletonCron('* * * * * *', { name: JOB })
  async compile(): Promise<void> {
    await this.database.set('statistics:orders', await this.database.count('orders'));
  }

  async latest(): Promise<Statistics> {
    return {
      runs: await this.database.list<Run>('statistics:runs'),
      orders: (await this.database.get<number>('statistics:orders')) ?? 0,
    };
  }

  async beforeApplicationShutdown(): Promise<void> {
    await this.noting;
  }
}
