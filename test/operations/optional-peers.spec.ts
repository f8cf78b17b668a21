const PEERS = {
  prometheus: 'prom-client',
  opentelemetry: '@opentelemetry/api',
  terminus: '@nestjs/terminus',
};

it.each(Object.entries(PEERS))(
  '/%s loads %s, and the root, /core and /testing do not',
  async (owner, peer) => {
    jest.resetModules();
    for (const each of Object.values(PEERS)) jest.dontMock(each);
    jest.doMock(peer, () => {
      throw new Error('not installed');
    });
    for (const entry of ['', '/core', '/testing', `/${owner}`]) {
      const outcome = await import(`nestjs-distributed-lock${entry}`).then(
        () => 'loads',
        ({ message }) => message,
      );
      expect([entry, outcome]).toEqual([entry, entry === `/${owner}` ? 'not installed' : 'loads']);
    }
  },
);
