import type { ComponentChildren, JSX } from "preact";
import { NEEDS } from "../../auth/required-permissions.ts";
import type { SubscriptionDescription } from "../../client/api-types.ts";
import { counted, duration, number, time } from "../format.ts";
import { Action, DeleteAction } from "../components/dialog.tsx";
import { None, Page, Pairs, Stats } from "../components/layout.tsx";
import { Loaded } from "../components/load-states.tsx";
import { type Column, PagedTable } from "../components/table.tsx";
import { href } from "../route.ts";
import { useSession } from "../session.ts";
import { useLoad } from "../use-load.ts";
import { SourceLinks, SubscriptionState } from "./subscriptions.tsx";

const RETRY_COLUMNS: Column<SubscriptionDescription["retries"][number]>[] = [
  { title: "Topic", cell: ({ topic }) => topic },
  { title: "Partition", kind: "number", cell: ({ partition }) => partition },
  {
    title: "Offset",
    kind: "number",
    cell: ({ topic, partition, offset }) => (
      <a href={href(["topics", topic], { partition: String(partition), offset: String(offset) })}>{number(offset)}</a>
    ),
  },
  { title: "Attempts", kind: "number", cell: ({ attempts }) => number(attempts) },
  { title: "Since", cell: ({ since }) => time(since) },
  { title: "Next attempt", cell: ({ nextAttemptAt }) => time(nextAttemptAt) },
  { title: "Error", cell: ({ error }) => error },
];

export function SubscriptionPage({ name }: { name: string }): JSX.Element {
  const { admin, grants } = useSession();
  const load = useLoad(name, (signal) => admin.describeSubscription(name, { signal }));
  const pausing = load.value?.paused ? (
    <Action
      label="Resume"
      look="solid"
      title={`Resume ${name}?`}
      submit="Resume delivery"
      isSafeToRepeat
      send={(api) => api.admin.resumeSubscription(name)}
      onDone={load.reload}
    >
      <p>Its target gets what is waiting, and whatever has failed is retried at once.</p>
    </Action>
  ) : (
    <Action
      label="Pause"
      title={`Pause ${name}?`}
      submit="Pause delivery"
      isSafeToRepeat
      send={(api) => api.admin.pauseSubscription(name)}
      onDone={load.reload}
    >
      <p>The batches under way are finished. Later records wait for as long as their topic retains them.</p>
    </Action>
  );
  const actions = load.value && (
    <>
      {grants.allow(...NEEDS.pauseSubscription, name) && pausing}
      {grants.allow(...NEEDS.manageSubscription, name) && (
        <DeleteAction
          kind="subscription"
          name={name}
          remove={(api) => api.admin.deleteSubscription(name)}
          then={["subscriptions"]}
        >
          Its group or queue stays, but a webhook's secret is lost.
        </DeleteAction>
      )}
    </>
  );
  return (
    <Page title={name} trail={[["Subscriptions", href(["subscriptions"])]]} actions={actions}>
      <Loaded load={load}>{(subscription) => <SubscriptionView subscription={subscription} />}</Loaded>
    </Page>
  );
}

function SubscriptionView({ subscription }: { subscription: SubscriptionDescription }): JSX.Element {
  const { state, stateReason, lag, stuckSince, lastError, retries } = subscription;
  return (
    <>
      <Stats
        of={{
          State: <SubscriptionState state={state} />,
          Lag: number(lag),
          ...(stuckSince !== null && { "Held up for": duration(Math.max(0, Date.now() - stuckSince)) }),
        }}
      />
      {stateReason !== null && <p class="note warn">{stateReason}</p>}
      {retries.length > 0 && (
        <>
          <h2>
            Held-up partitions <small>longest first</small>
          </h2>
          <PagedTable label="Partitions" rows={retries} columns={RETRY_COLUMNS} />
        </>
      )}
      {lastError && (
        <>
          <h2>Last error</h2>
          <Pairs of={{ [time(lastError.at)]: lastError.message }} />
        </>
      )}
      <h2>Settings</h2>
      <Pairs of={settingsOf(subscription)} />
    </>
  );
}

function settingsOf(subscription: SubscriptionDescription): Record<string, ComponentChildren> {
  const { topics, group, queue, target, filter, batchSize, batchWindowMs, concurrency } = subscription;
  const { concurrencyPerPartition: ways, maxAttempts, backoffMs, deadLetterTopic, previousSecretUntil } = subscription;
  const queuesOwn = queue && <a href={href(["queues", queue])}>The queue's</a>;
  return {
    [queue === undefined ? "Topics" : "Queue"]: <SourceLinks topics={topics} queue={queue} />,
    Group: group && <a href={href(["groups", group])}>{group}</a>,
    // As text and not as a link, since a user wrote it.
    ["url" in target ? "Webhook" : "Function"]: (
      <span class="data">{"url" in target ? target.url : target.lambda}</span>
    ),
    "Earlier secret": previousSecretUntil === null ? undefined : `Signs too until ${time(previousSecretUntil)}`,
    Filter: filter ? <span class="data">{JSON.stringify(filter)}</span> : <None />,
    Batches: `Up to ${counted(batchSize, "record")}${batchWindowMs > 0 ? `, waiting up to ${duration(batchWindowMs)}` : ""}`,
    Concurrency: `${concurrency}${ways > 1 ? `, with each partition split ${ways} ways by key` : ""}`,
    Timeout: duration(subscription.timeoutMs),
    Attempts: (queue ?? deadLetterTopic) === undefined ? "No limit" : (maxAttempts ?? queuesOwn),
    Backoff:
      backoffMs === undefined
        ? queuesOwn
        : `${duration(backoffMs)}, doubling up to ${duration(subscription.maxBackoffMs)}`,
    "Dead letters": deadLetterTopic ? (
      <a href={href(["topics", deadLetterTopic])}>{deadLetterTopic}</a>
    ) : (
      (queuesOwn ?? <None />)
    ),
  };
}
