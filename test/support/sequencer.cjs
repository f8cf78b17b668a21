const { default: Sequencer } = require('@jest/test-sequencer');

/** Specs that start servers and processes, and wait for them. */
const SLOW =
  /\/test\/(chaos|redis|redlock|process|contract|sample-app|simulation|stores\/(etcd|zookeeper))|process/;

/** Starts the longest specs first, so that none runs alone at the end. Jest does so too, once it has timed them. */
module.exports = class extends Sequencer {
  async sort(tests) {
    const sorted = await super.sort(tests);
    return [
      ...sorted.filter(({ path }) => SLOW.test(path)),
      ...sorted.filter(({ path }) => !SLOW.test(path)),
    ];
  }
};
