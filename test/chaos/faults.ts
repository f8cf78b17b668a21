import { sleep } from '../support/wait.js';
import { LEASE } from './history.js';
import type { Faults, Links, Scene } from './stage.js';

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
function victims({ stage, crew, pick }: Scene) {
  return stage.links(pick([undefined, ...crew.workers.map(({ index }) => index)]));
}

function cut({ proxies, filter }: Links) {
  for (const proxy of proxies) for (const each of proxy.connections) if (filter(each)) each.cut();
}

function loseReply({ stage, pick }: Scene) {
  void pick(stage.links(undefined).proxies).loseReply(stage.write);
}

function delay(scene: Scene, ms: number, { proxies, filter } = victims(scene)) {
  for (const proxy of proxies) proxy.delay(ms, filter);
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
    const links = victims(scene);
    return repeatedly(scene, () => cut(links));
  },
  'lose-replies': (scene) => repeatedly(scene, () => loseReply(scene)),
  'delay-links': (scene) => delay(scene, scene.pick([20, 150, 600])),
  // What was sent meanwhile arrives afterwards.
  'silence-links': (scene) => delay(scene, Infinity),
  'silence-then-cut-links': async (scene) => {
    const links = victims(scene);
    await delay(scene, Infinity, links);
    cut(links);
  },
};
