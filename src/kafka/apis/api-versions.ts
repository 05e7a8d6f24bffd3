import { KAFKA_GROUPS_LEVEL, NEWEST_LEVEL } from "../../storage/cluster-format.ts";
import { defineApi } from "../define-api.ts";
import type { FrameWriter } from "../codec/bytes.ts";
import { int16, int32, int64, list, since, string, struct, tagged } from "../codec/types.ts";
import { ERROR } from "../errors.ts";

const response = {
  errorCode: int16,
  apiKeys: list({ key: int16, minVersion: int16, maxVersion: int16 }),
  throttleMs: since(1, int32),
  supportedFeatures: tagged(0, list({ name: string, minVersion: int16, maxVersion: int16 })),
  featuresEpoch: tagged(1, int64),
  finalizedFeatures: tagged(2, list({ name: string, maxVersion: int16, minVersion: int16 })),
};

/** `transaction.version` is how clients learn that they may use KIP-890. Only tools read the others. */
const FEATURES = [
  { name: "group.version", version: 1, level: KAFKA_GROUPS_LEVEL },
  { name: "share.version", version: 1, level: KAFKA_GROUPS_LEVEL },
  { name: "transaction.version", version: 2, level: 1 },
];

export const apiVersions = defineApi(
  {
    key: 18,
    name: "ApiVersions",
    versions: [0, 4],
    flexibleFrom: 3,
    isPublic: true,
    request: { softwareName: since(3, string), softwareVersion: since(3, string) },
    response,
  },
  async ({ softwareName }, { apis, peer, bucketlog }) => {
    const { format } = bucketlog.context;
    peer.softwareName = softwareName;
    // While the table cannot be read, the level that was last known is used.
    await format.allows(NEWEST_LEVEL).catch(() => false);
    const isUsable = ({ level = 1 }: { level?: number }): boolean => level <= format.level;
    return {
      apiKeys: apis
        .filter(isUsable)
        .map(({ key, versions: [minVersion, maxVersion] }) => ({ key, minVersion, maxVersion })),
      supportedFeatures: FEATURES.map(({ name, version }) => ({ name, minVersion: 1, maxVersion: version })),
      featuresEpoch: format.level,
      finalizedFeatures: FEATURES.filter(isUsable).map(({ name, version }) => ({
        name,
        minVersion: version,
        maxVersion: version,
      })),
    };
  },
);

/** Responds in version 0, which every client can read, with the versions to try instead. */
export function answerUnknownVersion(writer: FrameWriter): void {
  const { key, versions } = apiVersions;
  struct(response).write(writer, {
    errorCode: ERROR.UNSUPPORTED_VERSION,
    apiKeys: [{ key, minVersion: versions[0], maxVersion: versions[1] }],
  });
}
