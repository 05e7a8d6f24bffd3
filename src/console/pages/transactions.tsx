import type { JSX } from "preact";
import { NEEDS } from "../../auth/required-permissions.ts";
import type { TransactionDescription } from "../../client/api-types.ts";
import { Action } from "../components/dialog.tsx";
import { Badge, None, Page } from "../components/layout.tsx";
import { Listing, type Rows } from "../components/listing.tsx";
import { useOverlays } from "../components/overlays.tsx";
import type { Column } from "../components/table.tsx";
import { age, counted, time } from "../format.ts";
import { href } from "../route.ts";
import { type Api, useSession } from "../session.ts";
import { useLoad } from "../use-load.ts";

type Row = TransactionDescription & { name: string };

const COLUMNS: Column<Row>[] = [
  { title: "Id", cell: ({ name }) => <bdi class="data">{name}</bdi>, sortBy: ({ name }) => name },
  { title: "State", cell: ({ state }) => <Badge tone={state === "open" ? "plain" : "warn"}>{state}</Badge> },
  {
    title: "Topics",
    cell: ({ topics }) =>
      topics.map(({ name, partitions }) => (
        <div>
          <a href={href(["topics", name])}>{name}</a> <None>{counted(partitions.length, "partition")}</None>
        </div>
      )),
  },
  { title: "Groups", cell: ({ groups }) => groups.join(", ") },
  {
    title: "Open for",
    kind: "number",
    cell: ({ startedAt }) => age(startedAt, Date.now()),
    sortBy: ({ startedAt }) => -startedAt,
  },
  { title: "Times out", kind: "number", cell: ({ deadline }) => time(deadline) },
];

export async function readTransactions({ admin }: Api, signal: AbortSignal): Promise<Rows<Row>> {
  const damaged: string[] = [];
  const { transactions, isComplete } = await admin.listTransactions({
    signal,
    onDamaged: (name) => damaged.push(name),
  });
  return {
    rows: transactions.map((one) => ({ ...one, name: one.transactionalId })),
    damaged,
    state: isComplete ? "whole" : "cut",
  };
}

export function TransactionsPage(): JSX.Element {
  const [session, { notify }] = [useSession(), useOverlays()];
  const load = useLoad("transactions", (signal) => readTransactions(session, signal));
  function abortCell({ name, serial }: Row): JSX.Element | null {
    if (!session.grants.allow(...NEEDS.abortTransaction, name)) return null;
    function onDone(outcome: string): void {
      if (outcome === "committed")
        notify({ id: {}, text: `Transaction ${name} had been committed already.`, tone: "warn" });
      load.reload();
    }
    return (
      <Action
        label="Abort"
        look="small danger"
        title={`Abort transaction ${name}?`}
        submit="Abort transaction"
        isDestructive
        send={({ admin }) => admin.abortTransaction(name, { serial })}
        onDone={onDone}
      >
        <p>Its records are never read, and readers go on past them. Its producer gets an error.</p>
      </Action>
    );
  }
  return (
    <Page title="Transactions">
      <Listing
        label="Open transactions"
        load={load}
        columns={[...COLUMNS, { title: "Action", cell: abortCell }]}
        advice="While one is open, readers of its partitions wait at its first record."
      />
    </Page>
  );
}
