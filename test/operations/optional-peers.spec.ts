const PEERS = {
  prometheus: 'prom-client',
  opentelemetry: '@opentelemetry/api',
  terminus: '@nestjs/terminus',
};

it.each(Object.entries(PEERS))('only /%s loads %s', async (owner, peer) => {
  jest.resetModules();
  for (const each of Object.values(PEERS)) jest.dontMock(each);
  jest.doMock(peer, () => {
    throw new Error('not installed');
  });
  for (const entry of ['', '/core', '/testing', ...Object.keys(PEERS).map((name) => `/${name}`)]) {
    const outcome = await import(`nestjs-distributed-lock${entry}`).then(
      () => 'loads',
      ({ message }) => message,
    );
    expect([entry, outcome]).toEqual([entry, entry === `/${owner}` ? 'not installed' : 'loads']);
  }
});
