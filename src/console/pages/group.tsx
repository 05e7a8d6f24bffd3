import type { JSX } from "preact";
import { NEEDS } from "../../auth/required-permissions.ts";
import type { GroupDescription } from "../../client/api-types.ts";
import { number, shortId, time } from "../format.ts";
import { Chart, type Sample } from "../components/chart.tsx";
import { DeleteAction, Opener } from "../components/dialog.tsx";
import { None, Page, Stats } from "../components/layout.tsx";
import { Empty, Loaded } from "../components/load-states.tsx";
import { PagedTable } from "../components/table.tsx";
import { href } from "../route.ts";
import { useSession } from "../session.ts";
import { useLoad } from "../use-load.ts";
import { GroupState, knownLagOf, Lag } from "./groups.tsx";
import { ResetDialog } from "./reset-offsets.tsx";

const SAMPLE_MS = 2000;
const MAX_SAMPLES = 900;
const TREND_SAMPLES = 15;

/** The server keeps no history of lag, so the tab keeps its own samples for the group that it showed last. */
let seen = { group: "", samples: [] as Sample[] };

function sampled(described: GroupDescription): Sample[] {
  const [group, value] = [`${described.createdAt} ${described.name}`, knownLagOf(described)];
  const added = value === null ? [] : [{ atMs: Date.now(), value }];
  seen = {
    group,
    samples: [...(seen.group === group ? seen.samples : []), ...added].slice(-MAX_SAMPLES),
  };
  return seen.samples;
}

function trendOf(samples: Sample[]): string {
  const [from, to] = [samples.at(-TREND_SAMPLES) ?? samples[0], samples.at(-1)];
  if (!from || !to) return "unknown";
  if (from.value === to.value) return "steady";
  const perSecond = (1000 * Math.abs(to.value - from.value)) / (to.atMs - from.atMs);
  return `${to.value > from.value ? "rising" : "falling"} ${number(Number(perSecond.toPrecision(2)))}/s`;
}

export function GroupPage({ name }: { name: string }): JSX.Element {
  const { admin, grants } = useSession();
  const load = useLoad(
    name,
    (signal) => admin.describeGroup(name, { signal }).then((group) => ({ group, samples: sampled(group) })),
    SAMPLE_MS,
  );
  const topics = load.value?.group.topics.filter((topic) => grants.allow(...NEEDS.readTopic, topic));
  const actions = topics && (
    <>
      {grants.allow(...NEEDS.resetOffsets, name) && topics.length > 0 && (
        <Opener label="Reset offsets">
          {(close) => <ResetDialog name={name} topics={topics} onDone={load.reload} onClose={close} />}
        </Opener>
      )}
      {grants.allow(...NEEDS.deleteGroup, name) && (
        <DeleteAction kind="group" name={name} remove={(api) => api.admin.deleteGroup(name)} then={["groups"]}>
          Its committed offsets go with it, so its consumers would start afresh.
        </DeleteAction>
      )}
    </>
  );
  return (
    <Page title={name} trail={[["Groups", href(["groups"])]]} actions={actions}>
      <Loaded load={load}>
        {({ group, samples }) => (
          <>
            <Stats
              of={{
                State: <GroupState state={group.state} />,
                Members: number(group.memberCount),
                Lag: <Lag of={group} />,
                Trend: trendOf(samples),
              }}
            />
            <h2>
              Lag <small>while this page is open</small>
            </h2>
            <Chart label="Lag" samples={samples} />
            <h2>Members</h2>
            <Members group={group} />
            <h2>Partitions</h2>
            <Progress group={group} />
          </>
        )}
      </Loaded>
    </Page>
  );
}

function Members({ group: { members } }: { group: GroupDescription }): JSX.Element {
  if (members.length === 0)
    return <Empty title="No members">The group keeps its offsets for the next that joins.</Empty>;
  return (
    <PagedTable
      label="Members"
      rows={members}
      columns={[
        {
          title: "Member",
          cell: ({ id }) => (
            <span class="data" title={id}>
              {shortId(id)}
            </span>
          ),
        },
        { title: "Client", cell: ({ clientId }) => clientId ?? <None /> },
        { title: "Host", cell: ({ clientHost }) => clientHost ?? <None>unknown</None> },
        { title: "Instance", cell: ({ instanceId }) => instanceId ?? <None /> },
        { title: "Protocol", cell: ({ protocol }) => (protocol === "http" ? "HTTP" : "Kafka") },
        { title: "Partitions", kind: "number", cell: ({ assignment }) => number(assignment.length) },
        { title: "Last heard", kind: "number", cell: ({ lastHeardAt }) => time(lastHeardAt) },
      ]}
    />
  );
}

function Owner({ member }: { member: GroupDescription["members"][number] | undefined }): JSX.Element {
  if (!member) return <None />;
  const { id, clientId, instanceId, clientHost } = member;
  return (
    <span class="data" title={id}>
      {clientId ?? instanceId ?? shortId(id)} {clientHost && `at ${clientHost}`}
    </span>
  );
}

function Progress({ group: { partitions, members } }: { group: GroupDescription }): JSX.Element {
  if (partitions.length === 0) return <Empty title="No partitions">It has read no topic that this key may see.</Empty>;
  const byId = new Map(members.map((member) => [member.id, member]));
  return (
    <PagedTable
      label="Partitions"
      rows={partitions}
      usualSort="-Lag"
      keyOf={({ topic, partition }) => `${topic} ${partition}`}
      columns={[
        {
          title: "Topic",
          cell: ({ topic }) => <a href={href(["topics", topic])}>{topic}</a>,
          sortBy: ({ topic }) => topic,
        },
        { title: "Partition", kind: "number", cell: ({ partition }) => partition },
        {
          title: "Committed",
          kind: "number",
          cell: ({ topic, partition, committed }) =>
            committed === null ? (
              <None />
            ) : (
              <a href={href(["topics", topic], { partition: String(partition), offset: String(committed) })}>
                {number(committed)}
              </a>
            ),
        },
        { title: "Latest", kind: "number", cell: ({ latest }) => number(latest) },
        {
          title: "Lag",
          kind: "number",
          cell: ({ lag }) => (lag === null ? <None>unknown</None> : number(lag)),
          sortBy: ({ lag }) => lag,
        },
        { title: "Owner", cell: ({ owner }) => <Owner member={byId.get(owner ?? "")} />, sortBy: ({ owner }) => owner },
      ]}
    />
  );
}
