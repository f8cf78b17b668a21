import { Controller, Get } from '@nestjs/common';
import { type Statistics, StatisticsService } from './statistics.service.js';

@Controller('statistics')
export class StatisticsController {
  constructor(private readonly statistics: StatisticsService) {}

  @Get()
  latest(): Promise<Statistics> {
    return this.statistics.latest();
  }
}
