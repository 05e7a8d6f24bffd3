// Which topic an MQTT message goes to. The program and the CDK construct check routes with this, so it imports nothing heavy.
import { invalid } from "../base/errors.ts";
import { filterCovers, problemWithFilter } from "../base/mqtt-names.ts";
import { quote } from "../base/text.ts";
import { checkTopicName } from "../topics/topic.ts";

const DEFAULT_TOPIC = "mqtt";
export const RETAINED_TOPIC = "mqtt-retained";
const MAX_ROUTES = 100;

export class Routes {
  /** Subscribers get the records of all of these. */
  readonly topics: readonly string[];
  private readonly routes: { filter: string; topic: string }[];

  /** Each is FILTER=TOPIC, and the first whose filter matches decides. `field` names them in an error. */
  constructor(given: readonly string[] = [], field = "mqttRoutes") {
    if (given.length > MAX_ROUTES) throw invalid(field, `there may be at most ${MAX_ROUTES}.`);
    this.routes = [];
    for (const text of given) {
      const [, filter, topic = ""] = /^(.*?)\s*=\s*([^=]*)$/s.exec(text.trim()) ?? [];
      if (filter === undefined)
        throw invalid(field, `${quote(text)} must be FILTER=TOPIC, such as sensors/#=readings.`);
      const problem = problemWithFilter(filter);
      if (problem) throw invalid(field, `${quote(filter)} is not an MQTT topic filter: ${problem}.`);
      checkTopicName(topic, field);
      if (topic === RETAINED_TOPIC) throw invalid(field, `the topic ${RETAINED_TOPIC} is for retained messages alone.`);
      const wider = this.routes.find((earlier) => filterCovers(earlier.filter, filter));
      if (wider)
        throw invalid(field, `${quote(filter)} would never be used, since ${quote(wider.filter)} comes before it.`);
      this.routes.push({ filter, topic });
    }
    this.topics = [...new Set([...this.routes.map(({ topic }) => topic), DEFAULT_TOPIC])];
  }

  topicOf(name: string): string {
    return this.routes.find(({ filter }) => filterCovers(filter, name))?.topic ?? DEFAULT_TOPIC;
  }
}

/** Splits a list at each comma that follows a route's topic, since a filter may have commas of its own. */
export function splitRoutes(list: string): string[] {
  return list.split(/(?<==\s*[\w.-]+\s*),/).filter((route) => route.trim() !== "");
}
