import zookeeper, { type ACL, type Stat } from 'node-zookeeper-client';
import { toError } from '../../errors.js';
import type { Inbox } from '../consensus/backend.js';
import type { Session } from './session.js';

/** Creates this client's ephemeral node, and passes on what others write to it while the session lasts. */
export async function openInbox(session: Session, path: string, acls: ACL[], inbox: Inbox): Promise<void> {
  let seen = 0;
  // A watch fires once and carries no data, so each read sets the next.
  const readOn = async (): Promise<void> => {
    const changed = (): void => void readOn().catch((error) => session.end(toError(error)));
    const node = await session.ask<{ data: Buffer | undefined; stat: Stat }>((client, done) =>
      client.getData(path, changed, (error, data, stat) => done(error, { data, stat })),
    );
    if (!node?.data || node.stat.version === seen) return;
    if (node.stat.version !== seen + 1) inbox.missed();
    seen = node.stat.version;
    inbox.received(node.data.toString());
  };

  // That of our last session may still be there.
  await session.ask((client, done) => client.remove(path, -1, done), 'NO_NODE');
  await session.ask((client, done) =>
    client.create(path, Buffer.alloc(0), acls, zookeeper.CreateMode.EPHEMERAL, done),
  );
  await readOn();
  inbox.watched(true);
}
