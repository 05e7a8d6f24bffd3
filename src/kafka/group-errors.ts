import { hasCode } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import { ClassicRefusal } from "../groups/classic/refusal.ts";
import type { RefusalReason } from "../groups/classic/commands.ts";

import type { Call } from "./define-api.ts";
import { attempt, type ErrorName, type Failure, FOR_GROUPS, KafkaError, type Translations } from "./errors.ts";

const BY_REASON: Record<RefusalReason | "abandoned", ErrorName> = {
  unknown_member: "UNKNOWN_MEMBER_ID",
  illegal_generation: "ILLEGAL_GENERATION",
  rebalancing: "REBALANCE_IN_PROGRESS",
  inconsistent_protocol: "INCONSISTENT_GROUP_PROTOCOL",
  fenced_instance: "FENCED_INSTANCE_ID",
  mixed: "INCONSISTENT_GROUP_PROTOCOL",
  abandoned: "COORDINATOR_NOT_AVAILABLE",
  fenced_epoch: "FENCED_MEMBER_EPOCH",
  stale_epoch: "STALE_MEMBER_EPOCH",
  unreleased_instance: "UNRELEASED_INSTANCE_ID",
  not_convertible: "GROUP_ID_NOT_FOUND",
  share_group: "GROUP_ID_NOT_FOUND",
  not_share_group: "GROUP_ID_NOT_FOUND",
};

/** For the newer APIs, whose responses have a message. */
const CAUSES: Partial<Record<RefusalReason | "abandoned", string>> = {
  mixed: "has HTTP members. Stop those first: the offsets carry over",
  unreleased_instance: "has a running member with this instance id",
  not_convertible: "has classic members whose protocol or assignor cannot be converted. Stop those first",
  share_group: "is a share group",
  not_share_group: "is not a share group",
};

export type GroupTranslations = Translations & Partial<Record<RefusalReason, ErrorName>>;

/** Runs a member's join, sync, heartbeat or leave, and translates its errors. */
export function asMember<Result extends object>(
  call: Call,
  group: string,
  work: () => Promise<Result | undefined>,
): Promise<Partial<Result> & Partial<Failure>> {
  return onGroup(call, group, work, {
    too_large: "GROUP_MAX_SIZE_REACHED",
    share_group: "INCONSISTENT_GROUP_PROTOCOL",
  });
}

/** The same for the heartbeat of a KIP-848 group or a share group. Kafka says of any other kind that it is not found. */
export function asNewMember<Result extends object>(
  call: Call,
  group: string,
  work: () => Promise<Result>,
): Promise<Partial<Result> & Partial<Failure>> {
  return onGroup(call, group, work, { too_large: "GROUP_MAX_SIZE_REACHED", mixed: "GROUP_ID_NOT_FOUND" });
}

export function onGroup<Result extends object>(
  call: Call,
  group: string,
  work: () => Promise<Result | undefined>,
  translations: GroupTranslations = {},
): Promise<Partial<Result> & Partial<Failure>> {
  const translated = async (): Promise<Result | undefined> => {
    try {
      return await work();
    } catch (error) {
      // These responses have no error message field, so the two causes below are logged.
      if (hasCode(error, "too_large"))
        call.bucketlog.context.observer.warn(`Group ${quote(group)} refused a Kafka client: ${error.message}`);
      if (!(error instanceof ClassicRefusal)) throw error;
      if (error.reason === "mixed") {
        call.bucketlog.context.observer.warn(
          `A Kafka client was refused by group ${quote(group)}, which has HTTP members. Stop those first.`,
        );
      }
      const { reason } = error;
      const name = (reason === "abandoned" ? undefined : translations[reason]) ?? BY_REASON[reason];
      throw new KafkaError(name, CAUSES[reason] && `Group ${quote(group)} ${CAUSES[reason]}.`);
    }
  };
  return attempt(call, translated, { ...FOR_GROUPS, group_not_found: "UNKNOWN_MEMBER_ID", ...translations });
}
