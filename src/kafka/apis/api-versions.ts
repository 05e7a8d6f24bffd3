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

/** This is how clients learn that they may use KIP-890. */
const FEATURES = {
  supportedFeatures: [{ name: "transaction.version", minVersion: 1, maxVersion: 2 }],
  featuresEpoch: 1,
  finalizedFeatures: [{ name: "transaction.version", minVersion: 2, maxVersion: 2 }],
};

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
  ({ softwareName }, { apis, peer }) => {
    peer.softwareName = softwareName;
    const apiKeys = apis.map(({ key, versions: [minVersion, maxVersion] }) => ({ key, minVersion, maxVersion }));
    return { apiKeys, ...FEATURES };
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
