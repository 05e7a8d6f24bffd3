import { pause } from "../timers-and-signals.ts";
import { AwsFailure } from "./failure.ts";
import { defaultRegion, variable } from "./settings.ts";
import { signedFetch } from "./signed-fetch.ts";

const TIMEOUT_MS = 3000;
const BACKOFF_MS = 200;

const DOMAINS: Record<string, string> = {
  aws: "amazonaws.com",
  "aws-us-gov": "amazonaws.com",
  "aws-cn": "amazonaws.com.cn",
  "aws-eusc": "amazonaws.eu",
  "aws-iso": "c2s.ic.gov",
  "aws-iso-b": "sc2s.sgov.gov",
  "aws-iso-e": "cloud.adc-e.uk",
  "aws-iso-f": "csp.hci.ic.gov",
};

/** Reads the API key that a secret holds. `id` is the secret's ARN or its name. */
export async function readKey(id: string, attempts: number): Promise<string> {
  const { url, region } = locate(id);
  for (let attempt = 1; ; attempt++) {
    try {
      return await getSecretValue(id, url, region);
    } catch (error) {
      if (attempt >= attempts || (error as AwsFailure).code !== "unreachable") throw error;
      await pause(BACKOFF_MS * attempt * (0.5 + Math.random()));
    }
  }
}

function locate(id: string): { url: string; region: string } {
  const [, partition, arnRegion] = /^arn:([a-z-]+):secretsmanager:([a-z\d-]+):\d+:secret:./.exec(id) ?? [];
  // An API key that was given by mistake must reach neither AWS's logs nor an error.
  if (!arnRegion && !/^(?!blk_)[\w/+=.@!-]+$/.test(id)) {
    throw new AwsFailure("wrong_usage", "The key's secret must be the ARN or the name of a Secrets Manager secret.");
  }
  const region = arnRegion ?? defaultRegion(describe(id));
  const domain = DOMAINS[partition ?? (region.startsWith("cn-") ? "aws-cn" : "aws")];
  const url =
    variable("AWS_ENDPOINT_URL_SECRETS_MANAGER") ??
    variable("AWS_ENDPOINT_URL") ??
    (domain && `https://secretsmanager.${region}.${domain}`);
  if (url && /^https?:\/\//i.test(url) && URL.canParse(url)) return { url, region };
  throw new AwsFailure(
    "wrong_usage",
    `Set AWS_ENDPOINT_URL_SECRETS_MANAGER to an http(s) URL that serves ${describe(id)}.`,
  );
}

/** A key that Secrets Manager generated has no prefix, so what could be a key given by mistake is not shown. */
function describe(id: string): string {
  return /^\w{32,}$/.test(id) ? "the key's secret" : `the secret ${id}`;
}

async function getSecretValue(id: string, url: string, region: string): Promise<string> {
  const failure = (code: AwsFailure["code"], reason: string, remedy: string): AwsFailure =>
    new AwsFailure(code, `Cannot read ${describe(id)} (${reason}). ${remedy}.`);
  const request = {
    method: "POST",
    headers: { "content-type": "application/x-amz-json-1.1", "x-amz-target": "secretsmanager.GetSecretValue" },
    body: JSON.stringify({ SecretId: id }),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  };
  let response: Response;
  let text: string;
  try {
    response = await signedFetch(fetch, url, request, { service: "secretsmanager", region });
    text = await response.text();
  } catch (error) {
    if (error instanceof AwsFailure) throw error;
    const { name, cause } = error as Error & { cause?: { code?: string } };
    const remedy = `Check the route to ${new URL(url).origin}: a VPC needs an endpoint or a NAT gateway`;
    throw failure("unreachable", cause?.code ?? name, remedy);
  }
  const { SecretString: secret, __type: type } = parseAnswer(text);
  if (response.ok) {
    const key = typeof secret === "string" ? secret.trim() : "";
    // A generated secret may have any punctuation, so only what has the form of JSON is refused.
    if (/^(?!\{".*\}$|".*"$)[!-~]+$/.test(key)) return key;
    throw failure("wrong_usage", "it holds no API key", "Its value must be the key alone, as plain text");
  }
  // Only the error's name is shown. AWS's message about a bad signature repeats the session token.
  const name = /(\w+)(?::|$)/.exec(typeof type === "string" ? type : "")?.[1] ?? `status ${response.status}`;
  if (response.status >= 500 || response.status === 429 || name === "ThrottlingException") {
    throw failure("unreachable", name, "Try again shortly");
  }
  const remedy = "Check that it exists, and that the AWS credentials are valid and may read and decrypt it";
  throw failure("unauthenticated", name, remedy);
}

/** Never throws, since a parser's error quotes the text. */
function parseAnswer(text: string): Record<string, unknown> {
  try {
    return { ...(JSON.parse(text) as object) };
  } catch {
    return {};
  }
}
