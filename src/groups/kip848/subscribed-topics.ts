import type { Grants } from "../../auth/permissions.ts";
import { NEEDS } from "../../auth/required-permissions.ts";
import { mapLimited } from "../../base/async.ts";
import { orIf } from "../../base/errors.ts";
import { compilePattern } from "../../base/patterns.ts";
import { recentMap } from "../../base/recent-map.ts";
import { PARALLEL_LANES } from "../../lane/lanes.ts";
import type { IndexedTopic, TopicListing } from "../../topics/topic-index.ts";
import type { Group, GroupServices } from "../group.ts";
import { registerTopic } from "../register-topics.ts";

/** A member that names more topics than this is served from the listing of the catalogue. */
const MAX_TOPICS_READ_SINGLY = 32;
const MAX_CACHED_PATTERNS = 256;

export interface FoundTopics {
  existing: IndexedTopic[];
  /** A member keeps whatever it has of these, so that one damaged topic neither stops the group nor rebalances it. */
  damaged: string[];
}

/** Finds the topics that a subscription stands for now. */
export class SubscribedTopics {
  private readonly matches = recentMap<{ version: string | null; readAtMs: number; names: string[] }>(
    MAX_CACHED_PATTERNS,
  );

  constructor(private readonly services: Pick<GroupServices, "context" | "topics">) {}

  /** In order of name. As in Kafka, a pattern matches only the topics that the caller may see. */
  async find(names: readonly string[], pattern?: string, grants?: Grants): Promise<FoundTopics> {
    const { topics } = this.services;
    const listing =
      pattern !== undefined || names.length > MAX_TOPICS_READ_SINGLY ? await topics.index.current() : undefined;
    const matched = listing && pattern !== undefined ? await this.match(pattern, listing) : [];
    const all = [...new Set([...names, ...matched.filter((name) => grants?.allow(...NEEDS.seeTopic, name))])].sort();
    const found = await mapLimited(all, PARALLEL_LANES, async (name) => {
      if (listing) return listing.byName.has(name) ? (listing.byName.get(name) ?? name) : undefined;
      return topics.lookUp(name).catch(orIf("invalid_request", undefined)).catch(orIf("data_damaged", name));
    });
    return {
      existing: found.filter((one) => typeof one === "object"),
      damaged: found.filter((one) => typeof one === "string"),
    };
  }

  private async match(pattern: string, { byName, version, readAtMs }: TopicListing): Promise<string[]> {
    const known = this.matches.get(pattern);
    if (known?.version === version && known.readAtMs === readAtMs) return known.names;
    const names = await (await compilePattern(this.services.context.runtime, pattern))(byName.keys());
    this.matches.set(pattern, { version, readAtMs, names });
    return names;
  }
}

/** Gives the group a slot for every partition of these topics. Returns the names of those that it can assign. */
export async function registerFound(group: Group, { existing, damaged }: FoundTopics): Promise<string[]> {
  await mapLimited(existing, PARALLEL_LANES, async ({ name, id, partitionCount }) => {
    const known = group.state.topics.get(name);
    if (known?.id === id && known.slots.length >= partitionCount) return;
    // A client finds its own first offsets, except in a topic that has taken the place of one that the group read.
    const reset = known && known.id !== id ? "earliest" : "error";
    await registerTopic(group, name, reset)
      .catch(orIf("topic_not_found", undefined))
      .catch(orIf("data_damaged", undefined));
  });
  return [...existing.map(({ name }) => name), ...damaged].filter((name) => group.state.topics.has(name)).sort();
}
