import { Author } from './author.js';
import type { Random } from './random.js';
import { ALL_FAULTS, type Fault, LONG_LEASE, type Scenario, type Step } from './scenario.js';

type Cast = Pick<Scenario, 'callers'> & Partial<Scenario>;

/** Small scenarios find most bugs and are the easiest to read, so each has one theme and few calls. */
const THEMES = {
  mixed: (author: Author): Cast => ({ callers: author.callers(2, 6, () => author.call(0)) }),

  queue: (author: Author): Cast => ({ callers: author.callers(2, 5, () => author.plain()) }),

  fair(author: Author): Cast {
    const shares = author.random.chance(0.4);
    const plan = () => author.plain({ ...(shares && author.sharing()), fair: true });
    return { callers: author.callers(3, 6, plan) };
  },

  /** A long queue in which a process stands still or dies. */
  absence(author: Author): Cast {
    const { random } = author;
    const plan = () => ({ ...author.plain({ fair: true }), work: random.pick([5, 700, 1600]) });
    const fault = { ...author.fault(['stall', 'stall', 'kill']), lasts: random.pick([1700, 2500]) };
    return { callers: author.callers(4, 6, plan), faults: [fault] };
  },

  /** The primary fails while the lock passes on, and before its replica has heard of that. */
  failover(author: Author): Cast {
    const faults: Fault[] = [{ ...author.fault(['failover']), on: 'hint', at: author.random.between(1, 2) }];
    if (author.random.chance(0.5)) faults.push(author.fault(ALL_FAULTS));
    const plan = () => author.plain({ lease: author.random.pick([150, 1000]) });
    return { callers: author.callers(3, 4, plan), replicaLag: 8, faults };
  },

  /** Callers that come straight back, and one from elsewhere that must get its turn. */
  loops(author: Author): Cast {
    const { random } = author;
    const reads = random.pick([0, 0.8, 1]);
    const step = () => ({
      ...author.plain({ mode: random.chance(reads) ? 'read' : 'exclusive', lease: LONG_LEASE }),
      delay: 0,
      work: random.pick([0, 1, 4, 9]),
    });
    const loops = random.several(2, 3, () => ({ process: 0, steps: random.several(3, 8, step) }));
    const stranger = author.plain(random.pick([{}, {}, { mode: 'read', wait: 0 }]));
    return { callers: [...loops, { process: 1, steps: [stranger] }] };
  },

  scopes: (author: Author): Cast => ({
    callers: [...author.callers(1, 2, () => author.scope(0)), ...author.callers(1, 2, () => author.plain())],
  }),

  /** Calls and scopes inside one another, which all want one key and have the time to get it. */
  nesting(author: Author): Cast {
    const { random } = author;
    const step = (depth: number): Step => {
      const inner = depth < 3 ? random.several(depth === 0 ? 2 : 0, 2, () => step(depth + 1)) : [];
      if (inner.length > 0 && random.chance(0.45)) return { ...author.scope(2), steps: inner };
      const call = author.call(2);
      const options = {
        ...call.options,
        wait: 3 * author.time('lasts'),
        keepUntilCommit: random.chance(0.7),
      };
      return { ...call, keys: random.pick([['a'], ['a'], ['a', 'b']]), options, nested: inner, blind: false };
    };
    return { callers: [{ process: 0, steps: [step(0)] }, ...author.callers(1, 1, () => author.plain())] };
  },

  once: (author: Author): Cast => ({ callers: author.callers(2, 5, () => author.once(0)) }),

  handOff: (author: Author): Cast => ({
    callers: [...author.callers(1, 2, () => author.handOff()), ...author.callers(0, 2, () => author.plain())],
  }),

  jobs(author: Author): Cast {
    const { random } = author;
    const period = random.pick([2000, 5000, 10_000]);
    const lasts = period * random.between(2, 3) + 500;
    const sometime = () => ({ at: random.fraction() * lasts, process: author.process() });
    const job = {
      period,
      lasts,
      work: random.several(3, 3, () => random.pick([0, 20, 20, period / 2, period * 1.3])),
      lease: random.pick([1000, 3000]),
      retryInterrupted: random.pick([0, 0, 1, 2]),
      pause: author.sometimes({ ...sometime(), lasts: period }),
      runNow: author.sometimes(sometime()),
    };
    return { callers: [], job };
  },
};

export type Theme = keyof typeof THEMES;
export const THEME_NAMES = Object.keys(THEMES) as Theme[];
const WEIGHTS = {
  mixed: 28,
  nesting: 6,
  queue: 15,
  fair: 9,
  absence: 3,
  failover: 3,
  loops: 4,
  scopes: 14,
  once: 7,
  handOff: 9,
  jobs: 2,
};
const THEME_DRAW = THEME_NAMES.flatMap((name) => Array<Theme>(WEIGHTS[name]).fill(name));

export function drawScenario(random: Random, only?: Theme): Scenario {
  const drawn = random.pick(THEME_DRAW);
  const theme = only ?? drawn;
  const author = new Author(
    random,
    theme === 'jobs' || theme === 'absence' || (theme !== 'loops' && random.chance(0.2)),
  );
  const cast = THEMES[theme](author);

  const replicaLag = random.chance(0.2) ? random.pick([0.3, 2, 8]) : undefined;
  const faults = random.chance(0.25)
    ? []
    : random.several(1, random.pick([1, 3]), () => author.fault(ALL_FAULTS));
  if (replicaLag && random.chance(0.6)) faults.push(author.fault(['failover']));
  // Just before a tick, or in its run.
  for (const fault of cast.job ? faults : [])
    if (fault.on === 'time')
      fault.at = cast.job.period * random.between(1, 2) + random.pick([-500, -3, 3, 30]);

  // The released version has no hand-off, so its rules never see one.
  const rolling = theme !== 'handOff' && random.chance(0.08);
  const processes = random.several(author.processes, author.processes, (index) => ({
    latency: random.pick([0.05, 0.3, 1, 3]),
    released: rolling && index === 1,
  }));
  return { theme, processes, replicaLag, faults, blocks: author.blocks, ...cast };
}
