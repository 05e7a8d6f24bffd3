import type { Logins } from "../auth/logins.ts";
import type { Leases } from "../cluster/leases.ts";
import type { LogReader } from "../fetch/log-reader.ts";
import type { Lanes } from "../lane/lanes.ts";
import type { Producer } from "../produce/producer.ts";
import type { QueueAdmin } from "../queues/admin.ts";
import type { Messages } from "../queues/messages.ts";
import type { AnswerBudget } from "../base/answer-budget.ts";
import type { ClusterMember } from "../scheduler/join-cluster.ts";
import type { Context } from "../storage/context.ts";
import type { Topics } from "../topics/topics.ts";
import type { Routes } from "./routes.ts";
import type { PubSubTuning } from "./tuning.ts";

/** What a server knows of the cluster without reading anything. */
export type ServerView = Pick<ClusterMember, "id" | "serverIds" | "sweepsSessions">;

export interface PubSubServices {
  context: Context;
  topics: Topics;
  lanes: Lanes;
  reader: LogReader;
  producer: Producer;
  messages: Messages;
  queues: QueueAdmin;
  leases: Leases;
  answerBudget: AnswerBudget;
  logins: Logins;
  routes: Routes;
  server: ServerView;
  tuning: PubSubTuning;
}
