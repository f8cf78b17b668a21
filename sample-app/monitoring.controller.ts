import { Controller, Get, Header } from '@nestjs/common';
import { HealthCheck, type HealthCheckResult, HealthCheckService } from '@nestjs/terminus';
import { LockHealthIndicator } from 'nestjs-distributed-lock/terminus';
import { register } from 'prom-client';

@Controller()
export class MonitoringController {
  constructor(
    private readonly checks: HealthCheckService,
    private readonly locks: LockHealthIndicator,
  ) {}

  @Get('metrics')
  @Header('Content-Type', register.contentType)
  metrics(): Promise<string> {
    return register.metrics();
  }

  @Get('health')
  @HealthCheck()
  health(): Promise<HealthCheckResult> {
    return this.checks.check([() => this.locks.pingCheck()]);
  }
}
