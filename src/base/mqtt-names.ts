// MQTT's topic names and topic filters. Permissions, routes and the CDK construct use these too.

/** Bounds the depth of every search. */
const MAX_LEVELS = 128;
/** MQTT lets a client close its connection when it is sent one of these, and Mosquitto's do. */
const DISALLOWED = /[\p{Cc}\p{Cs}\p{Noncharacter_Code_Point}]/u;

export function isMqttText(text: string): boolean {
  return !DISALLOWED.test(text);
}

/** Why this is not a name that a message can have, if it is not. */
export function problemWithName(name: string): string | undefined {
  return /[#+]/.test(name) ? 'only a filter may have the wildcards "+" and "#"' : problemWithLevels(name);
}

export function problemWithFilter(filter: string): string | undefined {
  if (/[^/][+#]|\+[^/]|#./su.test(filter)) return '"+" and "#" must each be a whole level, and "#" must be the last';
  return problemWithLevels(filter);
}

function problemWithLevels(text: string): string | undefined {
  if (text === "") return "it is empty";
  if (!isMqttText(text)) return "it has a control character";
  const isDeep = text.length >= MAX_LEVELS && text.split("/", MAX_LEVELS + 1).length > MAX_LEVELS;
  return isDeep ? `it has more than ${MAX_LEVELS} levels` : undefined;
}

/** Whether the filter matches this name, or every name that this other filter does. */
export function filterCovers(filter: string, nameOrFilter: string): boolean {
  if (nameOrFilter.startsWith("$") && !filter.startsWith("$")) return false;
  const [own, other] = [filter.split("/"), nameOrFilter.split("/")];
  for (const [index, level] of own.entries()) {
    if (level === "#") return true;
    const found = other[index];
    if (found === undefined || found === "#" || (level !== "+" && level !== found)) return false;
  }
  return own.length === other.length;
}
