import { EVERYTHING } from "../auth/permissions.ts";
import type { Requester } from "../auth/required-permissions.ts";
import { quote } from "../base/text.ts";
import { refuseIfLate } from "../journal/late-requests.ts";
import { SCHEMAS_LEVEL } from "../storage/cluster-format.ts";
import { requireOnSubject } from "./access.ts";
import { RegistryError } from "./errors.ts";
import { RegistryReader, type RegistryServices } from "./registry-reader.ts";
import { type Compatibility, liveVersionsOf, type Mode, type Scope, type Subject, WHOLE_REGISTRY } from "./subjects.ts";

export type OwnSettings = Pick<Subject, "compatibility" | "normalize" | "mode">;

export interface EffectiveSettings {
  compatibility: Compatibility;
  normalize: boolean | undefined;
  mode: Mode;
}

export function effectiveSettings(own: OwnSettings, general: OwnSettings): EffectiveSettings {
  return {
    compatibility: own.compatibility ?? general.compatibility ?? "BACKWARD",
    normalize: own.normalize ?? general.normalize,
    mode: general.mode === "READONLY_OVERRIDE" ? general.mode : (own.mode ?? general.mode ?? "READWRITE"),
  };
}

export function refuseIfReadOnly(name: string, { mode }: EffectiveSettings): void {
  if (mode.startsWith("READONLY"))
    throw new RegistryError("notPermitted", `Subject ${quote(name)} is in read-only mode.`);
}

/** Compatibility levels and modes, of a subject or of the whole registry. */
export class RegistrySettings {
  constructor(private readonly services: RegistryServices) {}

  async read({ grants }: Requester, scope: Scope): Promise<{ own: OwnSettings; effective: EffectiveSettings }> {
    if (scope !== WHOLE_REGISTRY) requireOnSubject(grants, "read", scope);
    const { subjects } = this.services;
    const [own, general] = await Promise.all([subjects.read(scope), subjects.read(WHOLE_REGISTRY)]);
    return { own, effective: effectiveSettings(own, general) };
  }

  /** A setting that is given as undefined is removed. Unless `force` is set, import mode needs there to be no versions. */
  async change(requester: Requester, scope: Scope, changes: OwnSettings, force = false): Promise<void> {
    const { context, subjects } = this.services;
    if (scope === WHOLE_REGISTRY) requester.grants.require("admin", "cluster");
    else requireOnSubject(requester.grants, "admin", scope);
    await context.format.require(SCHEMAS_LEVEL, "The schema registry");
    if (scope === WHOLE_REGISTRY) await subjects.dropIfDamaged(scope);
    await subjects.change(scope, async (current) => {
      if (Object.entries(changes).every(([name, value]) => current[name as keyof OwnSettings] === value))
        return current;
      if (changes.mode === "IMPORT" && !force && (await this.hasVersions(scope, current)))
        throw new RegistryError("notPermitted", "Import mode needs there to be no schemas yet, or else force=true.");
      refuseIfLate(context.runtime, requester, current.changedAtMs);
      return { ...current, ...changes, changedAtMs: requester.arrivalMs };
    });
  }

  private async hasVersions(scope: Scope, current: Subject): Promise<boolean> {
    if (scope !== WHOLE_REGISTRY) return liveVersionsOf(current).length > 0;
    return !(await new RegistryReader(this.services).subjects(EVERYTHING, "", false).next()).done;
  }
}
