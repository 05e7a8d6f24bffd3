import { checkPlainName } from "../groups/group-name.ts";

/** Part of the format, since an idempotency key must always reach the same journal. */
const POOL_SIZE = 32;
const POOL_PREFIX = "__http-";

/** The transactional id of the pool that takes a request with this hash. */
export function pooledIdFor(hash: number): string {
  return `${POOL_PREFIX}${hash % POOL_SIZE}`;
}

export function isPooledId(name: string): boolean {
  return name.startsWith(POOL_PREFIX);
}

export function checkTransactionalId(name: string): void {
  checkPlainName(name, "transactionalId", "a transactional id");
}
