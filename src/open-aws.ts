import { lazily } from "./base/async.ts";
import type { Observer } from "./base/observer.ts";
import { systemRuntime } from "./base/system-runtime.ts";
import { closable, createBucketlog, type OpenBucketlog, type Options } from "./bucketlog.ts";
import { type AwsStorage, CREATE_DEADLINE_MS, openAwsStores } from "./storage/adapters/aws.ts";
import { checkPairing } from "./storage/bucket-table-pairing.ts";
import { openedOnUse } from "./storage/object-store.ts";

export type { AwsStorage };

export interface AwsOptions extends Options {
  /** For a quick start: the bucket is left alone until it is needed. What is written only to the table cannot harm it. */
  checkBucketOnUse?: boolean;
}

/** Builds the services on S3 and DynamoDB, and checks that those answer and belong together. */
export async function openOnAws(
  storage: AwsStorage,
  observer: Observer,
  options: AwsOptions = {},
): Promise<OpenBucketlog> {
  const fastIntake =
    storage.fastIntake &&
    (await import("./storage/adapters/aws-fast-intake.ts")).awsFastIntake(storage.fastIntake, storage, () => checked());
  const stores = await openAwsStores(storage);
  const close = (): Promise<void> => (fastIntake?.close(), stores.close());
  const checked = lazily(async () => {
    await checkPairing(createBucketlog(stores, systemRuntime, observer).context);
    return stores.objects;
  });
  try {
    if (storage.createStorage) await fastIntake?.createIfMissing(AbortSignal.timeout(CREATE_DEADLINE_MS));
    if (!options.checkBucketOnUse) await checked();
  } catch (error) {
    await close();
    throw error;
  }
  const bucketlog = createBucketlog({ ...stores, objects: openedOnUse(checked) }, systemRuntime, observer, {
    ...options,
    fastIntake: fastIntake?.open,
    objectsRoot: `s3://${storage.bucket}/`,
  });
  return closable(bucketlog, { ...stores, close }, `S3 bucket ${storage.bucket} and DynamoDB table ${storage.table}`);
}
