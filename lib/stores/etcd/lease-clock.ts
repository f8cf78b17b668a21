import { now } from '../../support/clock.js';
import type { Moment } from '../consensus/backend.js';
import type { Gateway } from './gateway.js';

/** Wall times read through etcd are good to a second, so two of them differ by up to this much. */
const WALL_ERROR = 2000;
/** A lease marks moments for this share of its life, which bounds the number of leases of a client. */
const REUSE = 1 / 8;

interface RunningLease {
  readonly lease: Promise<{ ID: string; TTL: string }>;
  /** The lease began no sooner, on the clock of `now()`. */
  readonly askedAt: number;
}

/**
 * etcd has no clock to read, but it counts leases down. So a lease that is never kept alive tells any
 * client how much time has passed, to the second. An election or a restart can only set it back.
 */
export class LeaseClock {
  private readonly bySeconds = new Map<number, RunningLease>();

  constructor(private readonly gateway: Gateway) {}

  /** The id of a lease that lasts a few seconds more. */
  async briefLease(): Promise<string> {
    return (await this.running(0).lease).ID;
  }

  async moment(wall: number, span: number): Promise<Moment> {
    const { lease, askedAt } = this.running(span);
    const { ID, TTL } = await lease;
    return { wall, witness: `${ID} ${TTL} ${Math.ceil(now() - askedAt)}` };
  }

  /** Gives a function for the age that a moment has at least. It asks etcd once about each lease. */
  reader(wall: number): (moment: Moment) => Promise<number> {
    const answers = new Map<string, Promise<{ reply: { TTL?: string } }>>();
    return async (moment) => {
      const [ID, seconds, offset] = moment.witness.split(' ') as [string, string, string];
      const answer = answers.get(ID) ?? this.gateway.call<{ TTL?: string }>('lease/timetolive', { ID });
      answers.set(ID, answer);
      const left = Number((await answer).reply.TTL ?? 0);
      const whole = Number(seconds) * 1000 - Number(offset);
      // A lease that is gone may have been revoked before its time, so the wall clock has to agree.
      return left < 0 ? Math.min(whole, wall - moment.wall - WALL_ERROR) : whole - (left + 1) * 1000;
    };
  }

  private running(span: number): RunningLease {
    const seconds = 2 ** Math.ceil(Math.log2((span + 2 * WALL_ERROR) / (1 - REUSE) / 1000));
    const current = this.bySeconds.get(seconds);
    if (current && now() - current.askedAt < seconds * 1000 * REUSE) return current;
    const askedAt = now();
    const lease = this.gateway
      .call<{ ID: string; TTL: string }>('lease/grant', { TTL: seconds })
      .then(({ reply }) => reply);
    lease.catch(() => this.bySeconds.delete(seconds));
    this.bySeconds.set(seconds, { lease, askedAt });
    return { lease, askedAt };
  }
}
