import { Duration } from "aws-cdk-lib/core";
import { GatewayVpcEndpoint, GatewayVpcEndpointAwsService, Peer, Port, SecurityGroup } from "aws-cdk-lib/aws-ec2";
import { Platform } from "aws-cdk-lib/aws-ecr-assets";
import {
  Cluster,
  ContainerImage,
  CpuArchitecture,
  FargateService,
  FargateTaskDefinition,
  LogDriver,
} from "aws-cdk-lib/aws-ecs";
import {
  NetworkLoadBalancer,
  NetworkTargetGroup,
  Protocol,
  SslPolicy,
  TargetType,
} from "aws-cdk-lib/aws-elasticloadbalancingv2";
import { Role, ServicePrincipal } from "aws-cdk-lib/aws-iam";
import { Construct } from "constructs";
import { acknowledge } from "./cdk-nag.ts";
import { bundlePath, environmentOf, jwtEnvironmentOf } from "./functions.ts";
import type { BucketlogProps, KafkaEndpoint, ServersProps } from "./props.ts";
import { allowStorage, createLogGroup } from "./roles.ts";
import { placementsOf } from "./server-zones.ts";
import type { Storage } from "./storage.ts";

const KAFKA_PORT = 9092;
const HTTP_PORT = 8080;
/** A task always listens on the plain port, since the load balancer terminates TLS. */
const MESSAGE_PORTS = { mqtt: { plain: 1883, secure: 8883 }, amqp: { plain: 5672, secure: 5671 } };
/** The load balancer silently drops a connection that is idle for 350 s, so the server closes it first. */
const IDLE_MS = 340_000;

/**
 * Kafka's clients must be able to reach each server by itself. So each is a service of one task, with a port of its own on
 * one internal load balancer, and port 9092 leads to any of them. While a task is replaced, two share an address, which
 * does no harm: any server can answer any request.
 *
 * With `direct`, a server advertises its task's own address instead. Its port on the load balancer stays, since clients
 * that were running before the option was turned on know no other address.
 *
 * Any server can take any MQTT or AMQP client, so each of those has one port that leads to them all.
 */
export class Servers extends Construct implements KafkaEndpoint {
  readonly bootstrapServers: string;
  readonly loadBalancer: NetworkLoadBalancer;
  readonly services: FargateService[] = [];
  readonly urls: Partial<Record<keyof typeof MESSAGE_PORTS, string>> = {};

  constructor(scope: Construct, storage: Storage, servers: ServersProps, props: BucketlogProps) {
    super(scope, "Servers");
    const { vpc, vpcSubnets, count = 2, cpu = 1024, memoryLimitMiB = 2048, tls, direct } = servers;
    const placements = direct ? placementsOf(servers) : [];
    if (servers.gatewayEndpoints !== false) {
      for (const name of ["S3", "DYNAMODB", ...(storage.fastIntake ? (["S3_EXPRESS"] as const) : [])] as const)
        new GatewayVpcEndpoint(this, `${name}Endpoint`, { vpc, service: GatewayVpcEndpointAwsService[name] });
    }

    const outer = new SecurityGroup(this, "BalancerGroup", { vpc, allowAllOutbound: false });
    const inner = new SecurityGroup(this, "TaskGroup", { vpc });
    outer.addIngressRule(Peer.ipv4(vpc.vpcCidrBlock), Port.tcpRange(KAFKA_PORT, KAFKA_PORT + count), "Kafka clients");
    for (const port of [KAFKA_PORT, HTTP_PORT]) inner.connections.allowFrom(outer, Port.tcp(port));
    acknowledge(outer, { EC23: "It lets in the VPC's own range, which is not known at synthesis." });
    this.loadBalancer = new NetworkLoadBalancer(this, "Balancer", {
      vpc,
      vpcSubnets,
      securityGroups: [outer],
      crossZoneEnabled: true,
    });
    acknowledge(this.loadBalancer, { ELB2: "It is internal, and its logs would show nothing but connections." });
    const host = tls?.hostname ?? this.loadBalancer.loadBalancerDnsName;
    this.bootstrapServers = `${host}:${KAFKA_PORT}`;

    const listenOn = (port: number, taskPort = KAFKA_PORT): NetworkTargetGroup => {
      const targets = new NetworkTargetGroup(this, `Targets${port}`, {
        vpc,
        port: taskPort,
        targetType: TargetType.IP,
        // Otherwise a client's first leaders would be in the zone of the load balancer's node, and not in its own.
        preserveClientIp: direct ? true : undefined,
        healthCheck: {
          protocol: Protocol.HTTP,
          port: `${HTTP_PORT}`,
          // Not `/ready`: ECS replaces a task that fails this check, and a new task would not fix a storage outage.
          path: "/health",
          interval: Duration.seconds(10),
          healthyThresholdCount: 2,
        },
        deregistrationDelay: Duration.seconds(10),
      });
      const secure = tls && {
        protocol: Protocol.TLS,
        certificates: [tls.certificate],
        sslPolicy: SslPolicy.RECOMMENDED_TLS,
      };
      this.loadBalancer.addListener(`Port${port}`, { port, defaultTargetGroups: [targets], ...secure });
      return targets;
    };
    const anyServer = listenOn(KAFKA_PORT);
    const protocols = (["mqtt", "amqp"] as const)
      .filter((name) => servers[name])
      .map((name) => {
        const { plain: taskPort, secure } = MESSAGE_PORTS[name];
        const port = tls ? secure : taskPort;
        outer.addIngressRule(Peer.ipv4(vpc.vpcCidrBlock), Port.tcp(port), `${name.toUpperCase()} clients`);
        inner.connections.allowFrom(outer, Port.tcp(taskPort));
        this.urls[name] = `${name}${tls ? "s" : ""}://${host}:${port}`;
        return { variable: `BUCKETLOG_${name.toUpperCase()}_PORT`, taskPort, targets: listenOn(port, taskPort) };
      });
    const routes = typeof servers.mqtt === "object" ? (servers.mqtt.routes ?? []) : [];

    const cluster = new Cluster(this, "Cluster", { vpc });
    acknowledge(cluster, {
      ECS4: "Container Insights is charged for, and the servers' CPU and memory are reported without it.",
    });
    const [taskRole, executionRole] = ["TaskRole", "ExecutionRole"].map(
      (id) => new Role(this, id, { assumedBy: new ServicePrincipal("ecs-tasks.amazonaws.com") }),
    ) as [Role, Role];
    allowStorage(taskRole, "Server", storage, props);
    acknowledge(executionRole, { IAM5: "ECR's GetAuthorizationToken takes no resource." });
    const logGroup = createLogGroup(this, "Logs", props);
    const image = servers.image ?? ContainerImage.fromAsset(bundlePath("server"), { platform: Platform.LINUX_ARM64 });

    for (let number = 1; number <= count; number++) {
      const placement = direct ? placements[(number - 1) % placements.length] : undefined;
      const taskDefinition = new FargateTaskDefinition(this, `Task${number}`, {
        cpu,
        memoryLimitMiB,
        taskRole,
        executionRole,
        runtimePlatform: { cpuArchitecture: CpuArchitecture.ARM64 },
      });
      taskDefinition.addContainer("bucketlog", {
        image,
        portMappings: [KAFKA_PORT, ...protocols.map(({ taskPort }) => taskPort)].map((containerPort) => ({
          containerPort,
        })),
        readonlyRootFilesystem: true,
        logging: LogDriver.awsLogs({ logGroup, streamPrefix: `server-${number}` }),
        environment: {
          ...environmentOf("Server", storage),
          BUCKETLOG_HOST: "0.0.0.0",
          BUCKETLOG_KAFKA_PORT: `${KAFKA_PORT}`,
          BUCKETLOG_KAFKA_ADVERTISE: `${host}:${KAFKA_PORT + number}`,
          BUCKETLOG_KAFKA_IDLE_MS: `${IDLE_MS}`,
          ...Object.fromEntries(protocols.map(({ variable, taskPort }) => [variable, `${taskPort}`])),
          ...(routes.length > 0 && { BUCKETLOG_MQTT_ROUTE: routes.join() }),
          ...(props.allowWebhooks && { BUCKETLOG_ALLOW_WEBHOOKS: "true" }),
          BUCKETLOG_AUTO_CREATE_TOPICS: `${props.autoCreateTopics ?? false}`,
          ...placement?.environment,
          ...jwtEnvironmentOf(props),
        },
      });
      acknowledge(taskDefinition, { ECS2: "The variables are names and addresses. None is a secret." });
      const service = new FargateService(this, `Service${number}`, {
        cluster,
        taskDefinition,
        vpcSubnets: placement ? { subnets: [placement.subnet] } : vpcSubnets,
        // With the load balancer's group, a task lets in the same clients, including any that the app adds later.
        securityGroups: direct ? [inner, outer] : [inner],
        desiredCount: 1,
        minHealthyPercent: 100,
        circuitBreaker: { rollback: true },
      });
      // A new task has a new address. If all were replaced at once, clients would know of no server that is still there.
      if (direct) service.node.addDependency(...this.services.slice(-1));
      this.services.push(service);
      for (const targets of [anyServer, listenOn(KAFKA_PORT + number)]) service.attachToNetworkTargetGroup(targets);
      for (const { targets, taskPort } of protocols)
        targets.addTarget(service.loadBalancerTarget({ containerName: "bucketlog", containerPort: taskPort }));
    }
  }

  /** Only the dispatcher function's role may invoke handlers, so a server that took a claim would just delay them. */
  leaveDispatchToFunctions(): void {
    for (const { taskDefinition } of this.services)
      taskDefinition.defaultContainer?.addEnvironment("BUCKETLOG_DISPATCH", "false");
  }
}
