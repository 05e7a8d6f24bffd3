import type { Background } from "../../base/background.ts";
import type { Meter } from "../../base/meter.ts";
import type { Observer } from "../../base/observer.ts";
import type { ClusterFormat } from "../cluster-format.ts";
import type { DocumentContext } from "../documents.ts";
import { type FastIntake, isInFastIntake } from "../fast-intake.ts";
import { type ObjectStore, openedOnUse } from "../object-store.ts";
import { StorageError } from "../storage-error.ts";

export interface FastIntakeContext extends DocumentContext {
  observer: Observer;
  background: Background;
  meter: Meter;
  format: ClusterFormat;
}

/** It takes only keys under `FAST_INTAKE_PREFIX`, and has its own deadlines and retries. */
export interface FastIntakeStore extends FastIntake, ObjectStore {
  /** For a restored table: copies those of these objects that the old cluster still has, and registers this one. */
  takeOver(keys: readonly string[]): Promise<void>;
}

export type OpenFastIntake = (context: FastIntakeContext) => FastIntakeStore;

const NOT_CONFIGURED = openedOnUse(() => {
  const detail =
    "Some records are in the cluster's fast intake, and this process has not been given its buckets. " +
    "Give --fast-intake-buckets, or set BUCKETLOG_FAST_INTAKE_BUCKETS.";
  return Promise.reject(new StorageError("rejected", detail));
});

/** Sends each call to the store that has its keys. A listing of a shorter prefix shows only the ordinary bucket. */
export function withFastIntake(ordinary: ObjectStore, fast: ObjectStore = NOT_CONFIGURED): ObjectStore {
  const storeOf = (key: string): ObjectStore => (isInFastIntake(key) ? fast : ordinary);
  return {
    put: (...call) => storeOf(call[0]).put(...call),
    get: (...call) => storeOf(call[0]).get(...call),
    list: (...call) => storeOf(call[0]).list(...call),
    async delete(keys) {
      const undone = await ordinary.delete(keys.filter((key) => !isInFastIntake(key)));
      return keys.some(isInFastIntake) ? [...undone, ...(await fast.delete(keys.filter(isInFastIntake)))] : undone;
    },
  };
}
