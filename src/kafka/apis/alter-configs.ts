import { groupBy } from "../../base/collections.ts";
import { invalid } from "../../base/errors.ts";
import { quote } from "../../base/text.ts";
import { type Call, defineApi } from "../define-api.ts";
import { bool, int8, int16, int32, list, maybeString, string } from "../codec/types.ts";
import { type ConfigTarget, configTarget } from "../configs.ts";
import { CHECKING_NAMES, FOR_ADMIN, KafkaError } from "../errors.ts";
import { eachItem, onlyOne } from "../per-item-errors.ts";

const OPERATION = { set: 0, delete: 1, append: 2, subtract: 3 };

type Change = readonly [name: string, value: string | null];

const response = {
  throttleMs: int32,
  resources: list({ errorCode: int16, errorMessage: maybeString, type: int8, name: string }),
};

async function alter<Resource extends { type: number; name: string; configs: { name: string }[] }>(
  { resources, validateOnly }: { resources: Resource[]; validateOnly: boolean },
  call: Call,
  changesOf: (resource: Resource, target: ConfigTarget) => Change[],
) {
  const byResource = groupBy(resources, ({ type, name }) => `${type} ${name}`);
  const apply = async (own: Resource[]): Promise<undefined> => {
    const resource = onlyOne(own);
    const target = await configTarget(call, resource.type, resource.name, "admin");
    for (const settings of groupBy(resource.configs, ({ name }) => name).values()) onlyOne(settings);
    await target.change(Object.fromEntries(changesOf(resource, target)), validateOnly);
  };
  const echo = ([first]: Resource[]) => ({ type: first?.type, name: first?.name });
  return {
    resources: await eachItem(call, [...byResource.values()], echo, apply, { ...FOR_ADMIN, ...CHECKING_NAMES }),
  };
}

/** Unlike IncrementalAlterConfigs, this resets every setting that the request leaves out. */
export const alterConfigs = defineApi(
  {
    key: 33,
    name: "AlterConfigs",
    versions: [0, 2],
    flexibleFrom: 2,
    request: {
      resources: list({ type: int8, name: string, configs: list({ name: string, value: maybeString }) }),
      validateOnly: bool,
    },
    response,
  },
  (request, call) =>
    alter(request, call, ({ configs }, { given }) => [
      ...Object.keys(given).map((name): Change => [name, null]),
      ...configs.map(({ name, value }): Change => [name, value]),
    ]),
);

export const incrementalAlterConfigs = defineApi(
  {
    key: 44,
    name: "IncrementalAlterConfigs",
    versions: [0, 1],
    flexibleFrom: 1,
    request: {
      resources: list({
        type: int8,
        name: string,
        configs: list({ name: string, operation: int8, value: maybeString }),
      }),
      validateOnly: bool,
    },
    response,
  },
  (request, call) =>
    alter(request, call, ({ configs }, { entries }) =>
      configs.map(({ name, operation, value }): Change => {
        if (operation === OPERATION.delete) return [name, null];
        if (value === null) throw new KafkaError("INVALID_REQUEST", `${quote(name)} needs a value.`);
        if (operation === OPERATION.set) return [name, value];
        if (!name.endsWith("cleanup.policy") || operation > OPERATION.subtract || operation < 0) {
          throw invalid("config", `${quote(name)} can only be set or deleted.`);
        }
        const [current, given] = [entries.find((entry) => entry.name === name)?.value ?? "delete", value].map((text) =>
          text.split(","),
        ) as [string[], string[]];
        return [
          name,
          (operation === OPERATION.append
            ? [...new Set([...current, ...given])]
            : current.filter((one) => !given.includes(one))
          ).join(),
        ];
      }),
    ),
);
