import { Annotations, Duration, RemovalPolicy, Stack } from "aws-cdk-lib/core";
import { type IMetric, Metric } from "aws-cdk-lib/aws-cloudwatch";
import type { Grant, IGrantable } from "aws-cdk-lib/aws-iam";
import {
  FunctionUrlAuthType,
  type IFunction,
  WebFunction,
  WebFunctionAuthType,
  WebFunctionCode,
  WebFunctionRuntime,
} from "aws-cdk-lib/aws-lambda";
import { CfnLogGroup } from "aws-cdk-lib/aws-logs";
import type { Construct } from "constructs";
import { acknowledge } from "./cdk-nag.ts";
import { bundlePath, createFunction, environmentOf, jwtEnvironmentOf } from "./functions.ts";
import type { BucketlogProps } from "./props.ts";
import { allow, createLogGroup, createRole } from "./roles.ts";
import type { Storage } from "./storage.ts";

/** Longer than the longest long poll, which is a minute. */
const TIMEOUT = Duration.seconds(75);
const ENDPOINT_NAME = "prod";

export interface Api {
  /** Ends with a slash. */
  url: string;
  /** The attribute that `url` is made of. */
  address: string;
  /** What a signed request must be allowed to invoke. */
  arn: string;
  /** What answers requests. */
  runner: Construct;
  grantInvoke(grantee: IGrantable): Grant;
  /** `throttles` has a metric for each limit that refuses requests, by the id of its alarm. */
  metrics: { requests: IMetric; errors: Metric; throttles: Record<string, Metric> };
}

export function createApi(scope: Construct, storage: Storage, maintenance: IFunction, props: BucketlogProps): Api {
  const environment = {
    BUCKETLOG_MAINTENANCE_FUNCTION: maintenance.functionName,
    ...(props.autoCreateTopics && { BUCKETLOG_AUTO_CREATE_TOPICS: "true" }),
    ...(props.allowWebhooks && { BUCKETLOG_ALLOW_WEBHOOKS: "true" }),
    ...(props.corsOrigins?.length && { BUCKETLOG_CORS_ORIGIN: props.corsOrigins.join() }),
    ...jwtEnvironmentOf(props),
  };
  const { role, ...api } = (props.compute === "web" ? asWebFunction : asFunction)(scope, storage, environment, props);
  allow(role, ["lambda:InvokeFunction"], [maintenance.functionArn]);
  return api;
}

type Made = Api & { role: Parameters<typeof allow>[0] };

function asFunction(
  scope: Construct,
  storage: Storage,
  environment: Record<string, string>,
  props: BucketlogProps,
): Made {
  const api = createFunction(scope, "Api", storage, props, {
    description: "Bucketlog's HTTP API",
    timeout: TIMEOUT,
    reservedConcurrentExecutions: props.maxConcurrency,
    environment,
  });
  const url = api.addFunctionUrl({
    authType: props.iamAuth ? FunctionUrlAuthType.AWS_IAM : FunctionUrlAuthType.NONE,
    // A browser's preflight is not signed, so with IAM it would never reach the function.
    cors:
      props.iamAuth && props.corsOrigins?.length
        ? { allowedOrigins: [...props.corsOrigins], allowedHeaders: ["*"], exposedHeaders: ["retry-after"] }
        : undefined,
  });
  if (props.iamAuth) api.addEnvironment("BUCKETLOG_CORS_ORIGIN", "").addEnvironment("BUCKETLOG_IAM_AUTH", "true");
  return {
    url: url.url,
    address: url.url,
    arn: api.functionArn,
    runner: api,
    role: api.role as Made["role"],
    grantInvoke: (grantee) => url.grantInvokeUrl(grantee),
    metrics: {
      requests: api.metric("UrlRequestCount", { statistic: "Sum" }),
      errors: api.metric("Url5xxCount", { statistic: "Sum" }),
      throttles: { ApiThrottles: api.metricThrottles() },
    },
  };
}

function asWebFunction(
  scope: Construct,
  storage: Storage,
  environment: Record<string, string>,
  props: BucketlogProps,
): Made {
  const stack = Stack.of(scope);
  const { role, logGroup } = createRole(scope, "Api", storage, props);
  // A web function writes to this log group in the region where it runs, and Lambda copies the logs from there.
  const localLogs = createLogGroup(scope, "ApiLocalLogs", props, `${logGroup.logGroupName}.local`);
  localLogs.grantWrite(role);

  const before = new Set(stack.node.children);
  const web = new WebFunction(scope, "Web", {
    code: WebFunctionCode.fromAssetToManagedBucket(bundlePath("web")),
    entryPoint: "index.mjs",
    runtime: WebFunctionRuntime.NODEJS_24_X,
    timeout: TIMEOUT,
    role,
    logGroup,
    environment: { ...environmentOf("Api", storage, props), ...environment },
    defaultEndpointAuth: props.iamAuth ? WebFunctionAuthType.IAM_AUTH : WebFunctionAuthType.APPLICATION_MANAGED,
    defaultEndpoint: { endpointName: ENDPOINT_NAME, maxEnvironments: props.maxConcurrency },
  });
  Annotations.of(web).acknowledgeWarning("@aws-cdk/aws-lambda:webFunctionPublicEndpoint", "Every request needs a key.");
  web.resourceRevision.node.addDependency(role, localLogs);
  const reason =
    "CDK makes and manages this, to copy the web function's code into a versioned bucket. It holds no records.";
  for (const helper of stack.node.children.filter((child) => !before.has(child))) {
    acknowledge(helper, { S1: reason, IAM4: reason, IAM5: reason, L1: reason });
    for (const logs of helper.node.findAll().filter((child) => child instanceof CfnLogGroup)) {
      logs.retentionInDays = (localLogs.node.defaultChild as CfnLogGroup).retentionInDays;
      logs.applyRemovalPolicy(RemovalPolicy.DESTROY);
    }
  }

  const endpoint = { FunctionName: web.webFunctionName, EndpointName: ENDPOINT_NAME };
  const sum = (namespace: string, metricName: string, more = {}): Metric =>
    new Metric({ namespace, metricName, dimensionsMap: { ...endpoint, ...more }, statistic: "Sum" });
  const usage = (name: string): Metric => sum("AWS/Lambda/Web/Usage", name, { ExecutionRegion: stack.region });
  return {
    url: `https://${web.endpoint.domainName}/`,
    address: web.endpoint.domainName,
    arn: web.endpoint.webFunctionEndpointRef.endpointArn,
    runner: web.resourceRevision,
    role,
    grantInvoke: (grantee) => web.endpoint.grants.invoke(grantee),
    metrics: {
      requests: sum("AWS/Lambda/Web", "ExecutedRequests"),
      errors: sum("AWS/Lambda/Web", "HTTPResponseStatusClass5XX"),
      throttles: {
        ApiThrottles: usage("EndpointActiveEnvironmentThrottles"),
        ApiRequestRateThrottles: usage("AccountRequestThrottles"),
        ApiCpuThrottles: usage("AccountActiveVCPUArm64Throttles"),
      },
    },
  };
}
