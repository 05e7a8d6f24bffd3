import { quote } from "../../base/text.ts";
import { RegistryError } from "../../schemas/errors.ts";
import { type OwnSettings, RegistrySettings } from "../../schemas/registry-settings.ts";
import { COMPATIBILITY_LEVELS, MODES, WHOLE_REGISTRY } from "../../schemas/subjects.ts";
import type { Declare, RegistryRequest } from "./declare.ts";
import { isSet, scopeIn } from "./requests.ts";

export function settingsRoutes(route: Declare): void {
  const change = (request: RegistryRequest, changes: OwnSettings): Promise<void> =>
    new RegistrySettings(request.schemas).change(
      request,
      scopeIn(request.context),
      changes,
      isSet(request.context, "force"),
    );

  /** A subject that has no setting of its own is an error, unless `defaultToGlobal` is set. */
  async function read(request: RegistryRequest, setting: "compatibility" | "mode", mayInherit: boolean) {
    const scope = scopeIn(request.context);
    const { own, effective } = await new RegistrySettings(request.schemas).read(request, scope);
    const isOwn = (own[setting] ?? (setting === "mode" ? undefined : own.normalize)) !== undefined;
    if (isOwn || mayInherit || scope === WHOLE_REGISTRY) return effective;
    const kind = setting === "mode" ? "noSubjectMode" : "noSubjectConfig";
    throw new RegistryError(kind, `Subject ${quote(scope)} has no ${setting} of its own.`);
  }

  for (const path of ["/config", "/config/:subject"]) {
    const configOf = async (request: RegistryRequest, mayInherit: boolean) => {
      const { compatibility, normalize } = await read(request, "compatibility", mayInherit);
      return { compatibilityLevel: compatibility, normalize };
    };
    route("get", path, "getRegistryConfig", (request) => configOf(request, isSet(request.context, "defaultToGlobal")));
    route("put", path, "putRegistryConfig", async (request) => {
      const changes = configIn(request.body);
      await change(request, changes);
      return changes;
    });
    route("delete", path, "deleteRegistryConfig", async (request) => {
      const before = await configOf(request, false);
      await change(request, { compatibility: undefined, normalize: undefined });
      return before;
    });
  }

  for (const path of ["/mode", "/mode/:subject"]) {
    route("get", path, "getRegistryMode", async (request) => {
      const { mode } = await read(request, "mode", isSet(request.context, "defaultToGlobal"));
      return { mode };
    });
    route("put", path, "putRegistryMode", async (request) => {
      const mode = oneOf(MODES, fieldsOf(request.body).mode, "invalidMode");
      await change(request, { mode });
      return { mode };
    });
    route("delete", path, "deleteRegistryMode", async (request) => {
      const { mode } = await read(request, "mode", false);
      await change(request, { mode: undefined });
      return { mode };
    });
  }
}

function configIn(body: unknown): OwnSettings {
  const { compatibilityLevel, compatibility = compatibilityLevel, normalize, ...others } = fieldsOf(body);
  const [unsupported] = Object.entries(others).find(([, value]) => value !== false && value !== "") ?? [];
  if (unsupported !== undefined)
    throw new RegistryError(
      "invalidCompatibility",
      `${quote(unsupported)} is not supported. Give compatibility or normalize.`,
    );
  const hasLevel = compatibility !== undefined || typeof normalize !== "boolean";
  return {
    ...(hasLevel && { compatibility: oneOf(COMPATIBILITY_LEVELS, compatibility, "invalidCompatibility") }),
    ...(typeof normalize === "boolean" && { normalize }),
  };
}

function fieldsOf(body: unknown): Record<string, unknown> {
  return Object.fromEntries(Object.entries(body ?? {}).filter(([, value]) => value !== null));
}

function oneOf<Choice extends string>(
  choices: readonly Choice[],
  given: unknown,
  kind: "invalidMode" | "invalidCompatibility",
): Choice {
  const choice = choices.find((one) => typeof given === "string" && one === given.toUpperCase());
  if (choice) return choice;
  throw new RegistryError(
    kind,
    `The ${kind === "invalidMode" ? "mode" : "compatibility"} must be one of ${choices.join(", ")}.`,
  );
}
