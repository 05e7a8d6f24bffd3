/** `Context.objects` keeps the objects under this prefix in the fast intake's buckets, and not in the ordinary one. */
export const FAST_INTAKE_PREFIX = "log/fast-intake/";

export function isInFastIntake(key: string): boolean {
  return key.startsWith(FAST_INTAKE_PREFIX);
}

/** Two S3 Express buckets, in two zones, that take flushes in place of the ordinary bucket. */
export interface FastIntake {
  /** Whether the next flush should go there. If its put fails, the flush goes to the ordinary bucket under a new key. */
  readonly isUsable: boolean;
  /** Whether the cluster may have objects there, which garbage collection must then list. */
  mayHaveObjects(): Promise<boolean>;
}
