import type { QueuedBytes } from "./delivery-queue.ts";
import type { MessageStore } from "./message-store.ts";
import type { Retained } from "./retained.ts";
import type { PubSubServices } from "./services.ts";
import type { ShareReaders } from "./share-reader.ts";
import type { Shares } from "./shares.ts";
import type { SessionStore } from "./stored-session.ts";
import type { SubscriptionIndex } from "./subscription-index.ts";
import type { TakeoverNotices } from "./takeover-notices.ts";
import type { TopicReader } from "./topic-reader.ts";

/** What all the sessions on one server share. */
export interface ServerParts {
  services: PubSubServices;
  sessions: SessionStore;
  notices: TakeoverNotices;
  store: MessageStore;
  retained: Retained;
  index: SubscriptionIndex;
  queued: QueuedBytes;
  /** By topic. */
  readers: ReadonlyMap<string, TopicReader>;
  shares: Shares;
  shareReaders: ShareReaders;
}
