import { z } from "@hono/zod-openapi";
import { NEEDS } from "../../auth/required-permissions.ts";
import { upTo } from "../../base/collections.ts";
import { orIf } from "../../base/errors.ts";
import { sum } from "../../base/sizes.ts";
import { metadataLocationOf, type TablePointer } from "../../tables/pointer.ts";
import { dropTable, readTable } from "../../tables/table-admin.ts";
import type { PartitionDescription } from "../../fetch/fetcher.ts";
import { isInert, withDefaults } from "../../topics/settings.ts";
import { MAX_LANES, MAX_PARTITIONS, type Topic } from "../../topics/topic.ts";
import type { Api } from "../api.ts";
import { MAX_TOPICS_PER_PAGE } from "../limits.ts";
import { rangeOnWire } from "../offset-range.ts";
import {
  configChanges,
  nameLike,
  pageOf,
  pageQuery,
  partitionParams,
  toChanges,
  topicParams,
} from "../request-schemas.ts";
import { topicDescription, topicName, topicSummary } from "../wire-schemas.ts";

const partitionCount = z.int().min(1).max(MAX_PARTITIONS);

function summarise(topic: Topic): z.output<typeof topicSummary> {
  const { name, id, partitionCount, laneCount: lanes, replicationFactor, createdAtMs: createdAt } = topic;
  return { name, id, partitionCount, lanes, replicationFactor, createdAt };
}

function describe(
  topic: Topic,
  partitions: (PartitionDescription & { sizeBytes?: number })[],
  pointer?: TablePointer,
): z.output<typeof topicDescription> {
  const overridden = Object.keys(topic.config).sort();
  return {
    ...summarise(topic),
    config: withDefaults({ ...topic.defaults, ...topic.config }),
    overridden,
    inert: overridden.filter(isInert),
    table: topic.settings["table.enabled"] ? describeTable(partitions, pointer) : undefined,
    partitions: partitions.map(({ leader, leaderEpoch, sizeBytes, ...range }, partition) => ({
      partition,
      ...rangeOnWire(range),
      leader,
      leaderEpoch,
      sizeBytes,
    })),
  };
}

function describeTable(partitions: PartitionDescription[], pointer: TablePointer | undefined) {
  const {
    offsets = [],
    totals = { rows: 0, files: 0, sizeBytes: 0 },
    skippedOffsets = 0,
    snapshots = [],
  } = pointer ?? {};
  const lag = sum(partitions.entries(), ([at, { earliest, stable }]) =>
    Math.max(0, stable - Math.max(earliest, offsets[at] ?? 0)),
  );
  const metadataLocation = (pointer && metadataLocationOf(pointer)) ?? null;
  return { metadataLocation, ...totals, lag, skippedOffsets, updatedAt: snapshots.at(-1)?.timeMs ?? null };
}

export function topicRoutes(api: Api): void {
  const { topics, fetcher, leases } = api.bucketlog;

  /** A lane still names a dead leader until another takes over, so leaders are checked against the live leases. */
  async function describeLive(name: string, withSizes = false): Promise<z.output<typeof topicDescription>> {
    const { topic, partitions } = await fetcher.describe(name);
    const sizes = withSizes ? await fetcher.sizesOf(topic) : [];
    const live = partitions.some(({ leader }) => leader !== null) ? await leases.live() : [];
    const servers = new Set(live.filter(({ role }) => role === "server").map(({ id }): string | null => id));
    const withLiveLeaders = partitions.map((one, index) => ({
      ...one,
      leader: servers.has(one.leader) ? one.leader : null,
      sizeBytes: sizes[index],
    }));
    // A table that is damaged shows as not written, and maintenance reports it.
    const reading = topic.settings["table.enabled"] ? readTable(api.bucketlog.context, topic) : undefined;
    return describe(topic, withLiveLeaders, await reading?.catch(orIf("data_damaged", undefined)));
  }

  const described = { description: "The topic.", schema: topicDescription };

  api.route(
    {
      method: "post",
      path: "/v1/topics",
      operationId: "createTopic",
      needs: NEEDS.createTopic,
      summary: "Create a topic",
      body: z.strictObject({
        name: topicName,
        partitions: partitionCount.optional(),
        lanes: z.int().min(1).max(MAX_LANES).optional().describe("One per 64 partitions by default."),
        replicationFactor: z.int().min(1).max(32_767).optional().describe("Accepted, and has no effect."),
        config: configChanges.optional(),
      }),
      responses: { 201: described },
    },
    async ({ body, grants, arrivalMs, context }) => {
      grants.require(...NEEDS.createTopic, body.name);
      const topic = await topics.create({ ...body, config: toChanges(body.config) }, { arrivalMs });
      const partitions = upTo(topic.partitionCount).map(() => ({
        earliest: 0,
        latest: 0,
        stable: 0,
        recordsEnd: 0,
        leader: null,
        leaderEpoch: 0,
      }));
      return context.json(describe(topic, partitions), 201, { location: `/v1/topics/${topic.name}` });
    },
  );

  api.route(
    {
      method: "get",
      path: "/v1/topics",
      operationId: "listTopics",
      needs: "a key",
      summary: "List topics, in order of name",
      query: pageQuery("topics", MAX_TOPICS_PER_PAGE, nameLike(/^[\w.-]{1,249}$/)),
      responses: pageOf("topics", topicSummary),
    },
    async ({ query, grants, context }) => {
      const page = await topics.list(query.limit ?? MAX_TOPICS_PER_PAGE, query.after, (name) =>
        grants.allow("any", "topic", name),
      );
      return context.json({
        topics: page.topics.map(summarise),
        damaged: page.damaged,
        next: page.more ? page.topics.at(-1)?.name : undefined,
      });
    },
  );

  const oneTopic = { path: "/v1/topics/{topic}", params: topicParams };

  api.route(
    {
      ...oneTopic,
      method: "get",
      operationId: "describeTopic",
      needs: ["any", "topic"],
      summary: "Describe a topic",
      query: z.strictObject({
        sizes: z.enum(["true", "false"]).optional().describe("Include each partition's size."),
      }),
      responses: { 200: described },
    },
    async ({ params, query, context }) => context.json(await describeLive(params.topic, query.sizes === "true")),
  );

  api.route(
    {
      ...oneTopic,
      method: "patch",
      operationId: "changeTopic",
      needs: ["admin", "topic"],
      summary: "Change a topic's settings, or add partitions",
      body: z.strictObject({ partitions: partitionCount.optional(), config: configChanges.optional() }),
      responses: { 200: described },
    },
    async ({ params, body, arrivalMs, context }) => {
      await topics.change(params.topic, { partitions: body.partitions, config: toChanges(body.config) }, { arrivalMs });
      return context.json(await describeLive(params.topic));
    },
  );

  api.route(
    {
      ...oneTopic,
      method: "delete",
      operationId: "deleteTopic",
      needs: ["admin", "topic"],
      summary: "Delete a topic and its records",
      responses: { 204: { description: "The topic is gone, and its name is free." } },
    },
    async ({ params, arrivalMs, context }) => {
      await topics.delete(params.topic, { arrivalMs });
      return context.body(null, 204);
    },
  );

  api.route(
    {
      method: "delete",
      path: "/v1/topics/{topic}/table",
      operationId: "dropTable",
      needs: ["admin", "topic"],
      summary: "Delete the rows of a topic's table",
      params: topicParams,
      responses: {
        204: { description: "With table.enabled, it is filled again from the records that the topic has." },
      },
    },
    async ({ params, arrivalMs, context }) => {
      await dropTable(api.bucketlog.context, await topics.require(params.topic), { arrivalMs });
      return context.body(null, 204);
    },
  );

  api.route(
    {
      method: "delete",
      path: "/v1/topics/{topic}/partitions/{partition}/records",
      operationId: "deleteRecords",
      needs: ["admin", "topic"],
      summary: "Delete the records before an offset",
      params: partitionParams,
      query: z.strictObject({
        before: z
          .string()
          .regex(/^(?:latest|\d{1,16})$/, "it must be an offset, or latest.")
          .describe("The first offset to keep."),
      }),
      responses: { 200: { description: "The partition's first offset.", schema: z.object({ earliest: z.int() }) } },
    },
    async ({ params, query, arrivalMs, context }) => {
      const before = query.before === "latest" ? "latest" : Number(query.before);
      return context.json({
        earliest: await topics.deleteRecords(params.topic, params.partition, before, { arrivalMs }),
      });
    },
  );
}
