export { JobService } from './job.service.js';
export { SingletonCron, type SingletonCronOptions } from './singleton-cron.decorator.js';
export { WhileLeader, type WhileLeaderOptions } from './while-leader.decorator.js';
