import type { Redis } from 'ioredis';
import { now } from '../../support/clock.js';
import { ignoreReply } from './failures.js';
import type { Job } from './job.js';

/** No token is more than this many microseconds past the last mark, since a grant renews a mark that is old. */
const MARGIN = 3_000_000;
const OLD = 1500;
/** The mark must outlast the largest difference between two servers' clocks. */
const LIFE = 86_400_000;

/**
 * The mark is "time floor server". ARGV: this server, whether to create the mark, and its TTL or 0 for none.
 * A process without INFO cannot name the server, and leaves the name as it is, or each write would seem a failover.
 * The reply is the floor. The SET is in a pcall because a server whose memory is full refuses it.
 */
const SCRIPT = `local clock, mark = redis.call('TIME'), redis.call('GET', KEYS[1])
if not mark and ARGV[2] == '0' then return 0 end
local now = clock[1] * 1000000 + clock[2]
local time, floor, server = string.match(mark or '0 0 ', '^(%d+) (%d+) (.*)')
time, floor = tonumber(time), tonumber(floor)
local current = ARGV[1] == '' and server or ARGV[1]
if mark and (server ~= current or now < time) then floor = math.max(time, floor) + ${MARGIN} end
mark = string.format('%d %d %s', now, floor, current)
if ARGV[3] == '0' then redis.pcall('SET', KEYS[1], mark) else redis.pcall('SET', KEYS[1], mark, 'PX', ARGV[3]) end
return floor`;

/**
 * Keeps tokens rising when a failover leads to a server whose clock is behind. Tokens come from the server's clock, so
 * a primary with replicas keeps its time in a key. Its successor finds that key, and takes a floor for tokens from it.
 */
export class ClockMark {
  private floor = 0;
  private server = '';
  private writtenAt = -Infinity;

  constructor(
    /** The name of the key, unless the server has no slot for it. */
    private readonly name: () => string | undefined,
    private readonly withoutTtl: () => boolean,
  ) {}

  /** Learns the floor on a new connection. `server` tells this server from its predecessor. */
  async read(client: Redis, server = ''): Promise<void> {
    this.server = server;
    this.writtenAt = -Infinity;
    // A server that refuses this refuses locks too, and their error says more.
    await this.run(client, false).catch(ignoreReply);
  }

  /** Always writes, so a WAIT that follows counts only the replicas that are in step. */
  write(client: Redis): void {
    this.writtenAt = now();
    this.run(client, true).catch(() => undefined);
  }

  /** For just before grants: the mark then reaches the replicas with them. */
  writeIfOld(client: Redis): void {
    if (now() - this.writtenAt > OLD) this.write(client);
  }

  /** Gives the job with acquires that ask for tokens above the floor. */
  raiseFloors(job: Job): Job {
    const { floor } = this;
    if (floor === 0) return job;
    const operations = job.operations.map((operation) =>
      operation.type === 'acquire' && operation.floor < floor ? { ...operation, floor } : operation,
    );
    return { ...job, operations };
  }

  private async run(client: Redis, create: boolean): Promise<void> {
    const name = this.name();
    if (name === undefined) return;
    const floor = await client.eval(
      SCRIPT,
      1,
      name,
      this.server,
      create ? 1 : 0,
      this.withoutTtl() ? 0 : LIFE,
    );
    this.floor = Math.max(this.floor, floor as number);
  }
}
