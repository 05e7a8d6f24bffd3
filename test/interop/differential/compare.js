import { splitBatches } from "../../../src/records/batch.ts";

/** Words for people, and what is not on the wire. */
const IGNORED = /^(?:ErrorMessage|AcknowledgeErrorMessage|Version|UnknownTags|Documentation)$/;
/** Each server makes up its own. Only whether there is one is compared, and which of them are the same. */
const MADE_UP = {
  broker: /^(?:NodeID|ControllerID|Leader|Replicas|ISR)$/,
  port: /^Port$/,
  id: /^(?:ClusterID|TopicID|ProducerID)$/,
  member: /^(?:MemberID|LeaderID)$/,
};
/** Each server counts these in its own way, so only their sign is compared. */
const EPOCHS = /^(?:MemberEpoch|GroupEpoch|Epoch|AssignmentEpoch)$/;
const NONE = /^(?:-1|null|""|"stranger"|\[0(?:,0){15}\])$/;
const SORTED_BY = {
  Configs: ({ Name }) => Name,
  Partitions: (one) => one.Partition ?? one,
  Groups: ({ Group, GroupID }) => Group ?? GroupID,
  Members: ({ MemberAssignment, MemberID }) => MemberAssignment ?? MemberID,
  Resources: ({ ResourceType, ResourceName, ResourcePatternType }) =>
    `${ResourceType} ${ResourceName} ${ResourcePatternType}`,
  ACLs: ({ Operation }) => Operation,
  MatchingACLs: ({ ResourceName, Operation }) => `${ResourceName} ${Operation}`,
};

/** An answer as a map from paths to values. */
function flatten(body, label, suffix) {
  const flat = {};
  const aliases = new Map();
  function visit(value, path, field) {
    const kind = Object.keys(MADE_UP).find((one) => MADE_UP[one].test(field));
    const text = JSON.stringify(value);
    if (IGNORED.test(field) || (field === "AbortedTransactions" && !value?.length)) return;
    if (kind && !NONE.test(text) && (kind === "id" || !Array.isArray(value))) {
      if (!aliases.has(text)) aliases.set(text, aliases.size);
      flat[path] = field === "MemberID" && path !== field ? kind : `${kind} ${aliases.get(text)}`;
    } else if (EPOCHS.test(field)) {
      flat[path] = Math.min(value, 1);
    } else if (field === "RecordBatches" && value) {
      const batches = wholeBatches(Buffer.from(value, "base64"));
      flat[path] = batches.map((batch) => `${batch.baseOffset} ${batch.bytes.subarray(16).toString("hex")}`).join();
    } else if (Array.isArray(value) && kind !== "id") {
      const wanted = label.startsWith("ListGroups")
        ? value.filter(({ Group }) => Group === `${/\((\S+)\)/.exec(label)?.[1] ?? "group"}-${suffix}`)
        : value;
      const by = SORTED_BY[field];
      const sorted = by
        ? wanted.toSorted((left, right) => (by(left) === by(right) ? 0 : by(left) < by(right) ? -1 : 1))
        : wanted;
      flat[`${path}.length`] = sorted.length;
      sorted.forEach((element, index) =>
        visit(element, `${path}.${element.Name ?? index}`, typeof element === "object" ? "" : field),
      );
    } else if (typeof value === "object" && value !== null && kind !== "id") {
      for (const [name, inner] of Object.entries(value)) visit(inner, path ? `${path}.${name}` : name, name);
    } else {
      flat[path] = kind === "id" ? "none" : value;
    }
  }
  visit(body, "", "");
  return flat;
}

/** Apache Kafka may end with part of a batch, which clients drop. */
function wholeBatches(bytes) {
  let end = 0;
  while (end + 12 <= bytes.length && end + 12 + bytes.readInt32BE(end + 8) <= bytes.length)
    end += 12 + bytes.readInt32BE(end + 8);
  return splitBatches(bytes.subarray(0, end));
}

/** A line for each field in which two sessions were answered differently. Where the errors differ, only they count. */
export function differences(expected, actual) {
  const lines = [];
  for (const label of new Set([...expected.answers.keys(), ...actual.answers.keys()])) {
    const [left, right] = [expected, actual].map(({ answers, suffix }) =>
      flatten(answers.get(label)?.body ?? {}, label, suffix),
    );
    const paths = Object.keys({ ...left, ...right }).filter((path) => left[path] !== right[path]);
    const errors = paths.filter((path) => path.endsWith("ErrorCode") && path in left && path in right);
    for (const path of errors.length > 0 ? errors : paths)
      lines.push([label, path, JSON.stringify(left[path]), JSON.stringify(right[path])].map(String).join(" | "));
  }
  return lines;
}
