import { NEEDS } from "../../auth/required-permissions.ts";
import { orIf } from "../../base/errors.ts";
import { quote } from "../../base/text.ts";
import { operationsOn } from "../acls/operations.ts";
import { array, bool, bytes, int16, int32, list, maybeString, operations, since, string } from "../codec/types.ts";
import { defineApi } from "../define-api.ts";
import { groupIdOf, groupNameOf } from "../empty-group-id.ts";
import { attempt, ERROR, FOR_GROUPS } from "../errors.ts";
import { eachItem } from "../per-item-errors.ts";

/**
 * HTTP members are shown as classic consumers would be, so that Kafka's tools can report on their groups. So are KIP-848
 * members before version 6, for tools that know no other way to ask.
 */
export const describeGroups = defineApi(
  {
    key: 15,
    name: "DescribeGroups",
    versions: [0, 6],
    flexibleFrom: 5,
    request: { groups: array(string), includeOperations: since(3, bool) },
    response: {
      throttleMs: since(1, int32),
      groups: list({
        errorCode: int16,
        errorMessage: since(6, maybeString),
        name: string,
        state: string,
        protocolType: string,
        protocol: string,
        members: list({
          id: string,
          instanceId: since(4, maybeString),
          clientId: string,
          clientHost: string,
          metadata: bytes,
          assignment: bytes,
        }),
        operations: since(3, operations),
      }),
    },
  },
  async ({ groups, includeOperations }, call) => ({
    groups: await eachItem(
      call,
      [...new Set(groups)],
      (name) => ({ name }),
      async (id) => {
        const name = groupNameOf(id);
        const found = await call.bucketlog.coordinator.describe(name, call).catch(orIf("group_not_found", undefined));
        const operations = includeOperations ? operationsOn(call.grants, "group", name) : undefined;
        if (found && (!found.type || (found.type === "consumer" && call.version < 6))) return { ...found, operations };
        if (call.version < 6) return { state: "Dead", operations };
        const errorMessage = found ? `Group ${quote(id)} is not a classic group.` : `Group ${quote(id)} is not found.`;
        return { state: "Dead", errorCode: ERROR.GROUP_ID_NOT_FOUND, errorMessage };
      },
      FOR_GROUPS,
    ),
  }),
);

export const listGroups = defineApi(
  {
    key: 16,
    name: "ListGroups",
    versions: [0, 5],
    flexibleFrom: 3,
    request: { states: since(4, array(string)), types: since(5, array(string)) },
    response: {
      throttleMs: since(1, int32),
      errorCode: int16,
      groups: list({ name: string, protocolType: string, state: since(4, string), type: since(5, string) }),
    },
  },
  ({ states, types }, call) =>
    attempt(
      call,
      async () => {
        const matches = (filter: string[], value: string): boolean =>
          filter.length === 0 || filter.some((one) => one.toLowerCase() === value.toLowerCase());
        const all = await call.bucketlog.coordinator.list((name) => call.grants.allow(...NEEDS.seeGroup, name));
        const shown = all.map((group) => ({ ...group, name: groupIdOf(group.name), type: group.type ?? "classic" }));
        return { groups: shown.filter(({ state, type }) => matches(states, state) && matches(types, type)) };
      },
      FOR_GROUPS,
    ),
);

export const deleteGroups = defineApi(
  {
    key: 42,
    name: "DeleteGroups",
    versions: [0, 2],
    flexibleFrom: 2,
    request: { groups: array(string) },
    response: { throttleMs: int32, groups: list({ name: string, errorCode: int16 }) },
  },
  async ({ groups }, call) => ({
    groups: await eachItem(
      call,
      groups,
      (name) => ({ name }),
      async (name): Promise<undefined> => {
        await call.groups.shareAdmin.deleteOwnQueues(groupNameOf(name), call);
        await call.bucketlog.groups.delete(groupNameOf(name), call);
      },
      FOR_GROUPS,
    ),
  }),
);
