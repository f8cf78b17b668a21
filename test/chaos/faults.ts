import { sleep } from '../support/wait.js';
import { LEASE } from './history.js';
import type { Faults, Scene } from './stages.js';

export const connectionNameOf = (index: number) => `chaos-worker-${index}`;

async function pauseHolder({ crew }: Scene, duration: number) {
  const { child } = await crew.signalHolder('SIGSTOP');
  await sleep(duration);
  child.process.kill('SIGCONT');
}

/** Faults of worker processes. They also strike in the middle of other faults. */
export const WORKER_FAULTS: Faults = {
  'kill-holder': async ({ crew }) => crew.replace(await crew.signalHolder('SIGKILL')),
  'pause-holder': (scene) => pauseHolder(scene, scene.duration / 3),
  'pause-holder-past-lease': (scene) => pauseHolder(scene, 2 * LEASE + scene.duration / 2),
};

/** The connections of one worker, or of all. */
function victims({ crew, pick }: Scene) {
  const name = pick(['', ...crew.workers.map(({ index }) => connectionNameOf(index))]);
  return ({ sent }) => sent.includes(name);
}

function cut({ stage }: Scene, filter) {
  for (const { proxy } of stage.nodes) for (const each of proxy.connections) if (filter(each)) each.cut();
}

function delay(scene: Scene, ms: number, filter = victims(scene)) {
  for (const { proxy } of scene.stage.nodes) proxy.delay(ms, filter);
  return sleep(scene.duration);
}

async function repeatedly({ duration }: Scene, strike: () => void) {
  for (let time = 0; time < duration; time += 250) {
    strike();
    await sleep(250);
  }
}

/** Faults of the links between workers and servers. */
export const LINK_FAULTS: Faults = {
  'cut-links': (scene) => {
    const filter = victims(scene);
    return repeatedly(scene, () => cut(scene, filter));
  },
  'lose-replies': (scene) => repeatedly(scene, () => void scene.pick(scene.stage.nodes).proxy.loseReply()),
  'delay-links': (scene) => delay(scene, scene.pick([20, 150, 600])),
  // What was sent meanwhile arrives afterwards.
  'silence-links': (scene) => delay(scene, Infinity),
  'silence-then-cut-links': async (scene) => {
    const filter = victims(scene);
    await delay(scene, Infinity, filter);
    cut(scene, filter);
  },
};
