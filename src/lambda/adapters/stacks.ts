import { CloudFormationClient, DescribeStacksCommand, type StackStatus } from "@aws-sdk/client-cloudformation";
import { SECOND_MS } from "../../base/sizes.ts";

const TIMEOUT_MS = 5 * SECOND_MS;
const client = new CloudFormationClient({ maxAttempts: 2 });

export async function readStackStatus(stackId: string): Promise<StackStatus | undefined> {
  const command = new DescribeStacksCommand({ StackName: stackId });
  return (await client.send(command, { abortSignal: AbortSignal.timeout(TIMEOUT_MS) })).Stacks?.[0]?.StackStatus;
}
