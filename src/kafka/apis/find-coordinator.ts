import { NEEDS } from "../../auth/required-permissions.ts";
import { array, between, int16, int32, int32OrNone, int8, list, maybeString, since, string } from "../codec/types.ts";
import { defineApi } from "../define-api.ts";
import { groupNameOf } from "../empty-group-id.ts";
import { KafkaError } from "../errors.ts";
import { eachItem } from "../per-item-errors.ts";

const KEY_TYPE = { group: 0, transaction: 1 };

/** Any server can coordinate any group or transaction. Sending all of one's requests to one server only makes them faster. */
export const findCoordinator = defineApi(
  {
    key: 10,
    name: "FindCoordinator",
    versions: [0, 6],
    flexibleFrom: 3,
    request: { key: between(0, 3, string), keyType: since(1, int8), keys: since(4, array(string)) },
    response: {
      throttleMs: since(1, int32),
      errorCode: between(0, 3, int16),
      errorMessage: between(1, 3, maybeString),
      nodeId: between(0, 3, int32OrNone),
      host: between(0, 3, string),
      port: between(0, 3, int32OrNone),
      coordinators: since(
        4,
        list({
          key: string,
          nodeId: int32OrNone,
          host: string,
          port: int32OrNone,
          errorCode: int16,
          errorMessage: maybeString,
        }),
      ),
    },
  },
  async ({ key, keyType, keys }, call) => {
    const brokers = await call.brokers.current();
    const coordinators = await eachItem(
      call,
      call.version < 4 ? [key] : keys,
      (name) => ({ key: name }),
      (name) => {
        if (keyType === KEY_TYPE.transaction) call.grants.require(...NEEDS.seeTransaction, name);
        else if (keyType === KEY_TYPE.group) call.grants.require(...NEEDS.seeGroup, groupNameOf(name));
        else throw new KafkaError("INVALID_REQUEST", "Only groups and transactional ids have coordinators here.");
        return brokers.chosenFor(name);
      },
    );
    return { ...coordinators[0], coordinators };
  },
);
