// What the heartbeats and descriptions of KIP-848 groups and of share groups have in common.
import { orIf } from "../base/errors.ts";
import { quote } from "../base/text.ts";
import { operationsOn } from "./acls/operations.ts";
import { array, bool, int16, int32, list, maybeString, maybeStruct, string, struct, uuid } from "./codec/types.ts";
import type { Call } from "./define-api.ts";
import { FOR_GROUPS, KafkaError } from "./errors.ts";
import { eachItem } from "./per-item-errors.ts";

export const topicPartitions = list({ topicId: uuid, partitions: array(int32) });
export const namedAssignment = struct({ topics: list({ topicId: uuid, name: string, partitions: array(int32) }) });

export const heartbeatResponse = {
  throttleMs: int32,
  errorCode: int16,
  errorMessage: maybeString,
  memberId: maybeString,
  epoch: int32,
  heartbeatIntervalMs: int32,
  assignment: maybeStruct({ topics: topicPartitions }),
};

export const describeRequest = { groups: array(string), includeOperations: bool };

/** The fields that come before a group's members. */
export const describedGroup = {
  errorCode: int16,
  errorMessage: maybeString,
  name: string,
  state: string,
  epoch: int32,
  assignmentEpoch: int32,
  assignor: string,
};

/** `describe` returns undefined for a group of another type. Clients then try the API for that. */
export function describeEach<Description extends { epoch: number }>(
  call: Call,
  { groups, includeOperations }: { groups: string[]; includeOperations: boolean },
  type: string,
  describe: (name: string) => Promise<Description | undefined>,
) {
  const work = async (name: string) => {
    const found = await describe(name).catch(orIf("group_not_found", null));
    if (found === null) throw new KafkaError("GROUP_ID_NOT_FOUND", `Group ${quote(name)} is not found.`);
    if (!found) throw new KafkaError("GROUP_ID_NOT_FOUND", `Group ${quote(name)} is not a ${type} group.`);
    const operations = includeOperations ? operationsOn(call.grants, "group", name) : undefined;
    return { ...found, assignmentEpoch: found.epoch, operations };
  };
  return eachItem(call, [...new Set(groups)], (name) => ({ name }), work, FOR_GROUPS);
}

export function requireThat(isMet: boolean, rule: string): void {
  if (!isMet) throw new KafkaError("INVALID_REQUEST", rule);
}
