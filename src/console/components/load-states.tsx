import type { ComponentChildren, JSX } from "preact";
import { messageOf } from "../../base/errors.ts";
import { BucketlogClientError } from "../../client/errors.ts";
import { age } from "../format.ts";
import { type Load, useNow } from "../use-load.ts";

export function Problem({ error, retry }: { error: unknown; retry?: () => void }): JSX.Element {
  const requestId =
    error instanceof BucketlogClientError ? (error as BucketlogClientError).problem.requestId : undefined;
  return (
    <div class="problem" role="alert">
      <div>
        {messageOf(error)}
        {typeof requestId === "string" && <small>Request {requestId}</small>}
      </div>
      {retry && (
        <button type="button" onClick={retry}>
          Try again
        </button>
      )}
    </div>
  );
}

export function Loading(): JSX.Element {
  return (
    <p class="loading" role="status">
      Loading…
    </p>
  );
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }): JSX.Element {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

function Freshness({ loadedAtMs, reload }: { loadedAtMs: number; reload: () => void }): JSX.Element {
  return (
    <p class="freshness">
      <span>Updated {age(loadedAtMs, useNow())} ago</span>
      <button class="small" onClick={reload}>
        Refresh
      </button>
    </p>
  );
}

/** Says how old the value is, unless it cannot change. If a refresh fails, the last value stays in view beneath the error. */
export function Loaded<Value>({
  load,
  isConstant,
  children,
}: {
  load: Load<Value>;
  isConstant?: boolean;
  children: (value: Value) => ComponentChildren;
}): JSX.Element {
  const { value, loadedAtMs, error, reload } = load;
  return (
    <>
      {error !== undefined && <Problem error={error} retry={reload} />}
      {loadedAtMs !== undefined && !isConstant && <Freshness loadedAtMs={loadedAtMs} reload={reload} />}
      {value !== undefined ? children(value) : error === undefined && <Loading />}
    </>
  );
}
