import type { Bucketlog } from "../bucketlog.ts";
import { Kip848Coordinator } from "../groups/kip848/coordinator.ts";
import { ShareAdmin } from "../share/share-admin.ts";
import { ShareGroups } from "../share/share-groups.ts";
import { ShareSessions } from "./share-sessions.ts";

/** The services for Kafka's newer kinds of group. Only a server that speaks Kafka loads them. */
export interface GroupFrontEnds {
  kip848: Kip848Coordinator;
  share: ShareGroups;
  shareAdmin: ShareAdmin;
  shareSessions: ShareSessions;
}

export function groupFrontEndsOf(bucketlog: Bucketlog): GroupFrontEnds {
  return {
    kip848: new Kip848Coordinator(bucketlog.groupServices, bucketlog.groupSettings),
    share: new ShareGroups(bucketlog),
    shareAdmin: new ShareAdmin(bucketlog),
    shareSessions: new ShareSessions(bucketlog),
  };
}
