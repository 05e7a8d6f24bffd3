import { setTimeout as delay } from "node:timers/promises";
import {
  type AttributeValue,
  BatchWriteItemCommand,
  CreateTableCommand,
  DeleteItemCommand,
  DescribeTableCommand,
  type DynamoDBClient,
  GetItemCommand,
  PutItemCommand,
  QueryCommand,
  UpdateItemCommand,
} from "@aws-sdk/client-dynamodb";
import { asBuffer } from "../../base/bytes.ts";
import { quote } from "../../base/text.ts";
import type { Item, ItemKey, ItemPage, ItemRange, MetadataStore, NamedItem } from "../metadata-store.ts";
import { awsError, errorName, isMissing } from "./aws-errors.ts";

type Attributes = Record<string, AttributeValue>;

const TABLE_POLL_MS = 200;

/** Attributes: `pk` is the space, `sk` the name, `v` the version, `d` the value, and `n` a counter's count. */
export class DynamoDbMetadataStore implements MetadataStore {
  constructor(
    private readonly client: DynamoDBClient,
    private readonly table: string,
  ) {}

  async get(key: ItemKey, abortSignal?: AbortSignal): Promise<Item | undefined> {
    const command = new GetItemCommand({ TableName: this.table, Key: toKey(key), ConsistentRead: true });
    const { Item: found } = await this.translating(this.client.send(command, { abortSignal }));
    return found && toItem(found);
  }

  async range({ space, after, through, limit }: ItemRange, abortSignal?: AbortSignal): Promise<ItemPage> {
    if (after !== undefined && through !== undefined && after >= through) return { items: [], more: false };
    const command = new QueryCommand({
      TableName: this.table,
      ConsistentRead: true,
      KeyConditionExpression: through === undefined ? "pk = :space" : "pk = :space AND sk <= :through",
      ExpressionAttributeValues: {
        ":space": { S: space },
        ...(through !== undefined && { ":through": { S: through } }),
      },
      ExclusiveStartKey: after ? toKey({ space, name: after }) : undefined,
      Limit: limit,
    });
    const { Items = [], LastEvaluatedKey } = await this.translating(this.client.send(command, { abortSignal }));
    const items = Items.map((found): NamedItem => ({ name: found.sk?.S ?? "", ...toItem(found) }));
    return { items, more: LastEvaluatedKey !== undefined };
  }

  put(key: ItemKey, item: Item, ifVersion: string | null, abortSignal?: AbortSignal): Promise<boolean> {
    const command = new PutItemCommand({
      TableName: this.table,
      Item: { ...toKey(key), v: { S: item.version }, d: { B: item.value } },
      ...(ifVersion === null ? { ConditionExpression: "attribute_not_exists(pk)" } : atVersion(ifVersion)),
    });
    return this.conditional(this.client.send(command, { abortSignal }));
  }

  delete(key: ItemKey, ifVersion: string, abortSignal?: AbortSignal): Promise<boolean> {
    const command = new DeleteItemCommand({ TableName: this.table, Key: toKey(key), ...atVersion(ifVersion) });
    return this.conditional(this.client.send(command, { abortSignal }));
  }

  async purge(space: string, names: readonly string[], abortSignal?: AbortSignal): Promise<string[]> {
    const requests = names.map((name) => ({ DeleteRequest: { Key: toKey({ space, name }) } }));
    const command = new BatchWriteItemCommand({ RequestItems: { [this.table]: requests } });
    const { UnprocessedItems = {} } = await this.translating(this.client.send(command, { abortSignal }));
    return Object.values(UnprocessedItems)
      .flat()
      .map((request) => request.DeleteRequest?.Key?.sk?.S ?? "");
  }

  async increment(key: ItemKey, abortSignal?: AbortSignal): Promise<number> {
    const command = new UpdateItemCommand({
      TableName: this.table,
      Key: toKey(key),
      UpdateExpression: "ADD n :one",
      ExpressionAttributeValues: { ":one": { N: "1" } },
      ReturnValues: "UPDATED_NEW",
    });
    const { Attributes: updated } = await this.translating(this.client.send(command, { abortSignal }));
    return Number(updated?.n?.N);
  }

  setCounter(key: ItemKey, count: number, ifCount: number, abortSignal?: AbortSignal): Promise<boolean> {
    const command = new PutItemCommand({
      TableName: this.table,
      Item: { ...toKey(key), n: { N: String(count) } },
      ConditionExpression: "n = :count",
      ExpressionAttributeValues: { ":count": { N: String(ifCount) } },
    });
    return this.conditional(this.client.send(command, { abortSignal }));
  }

  /** Resolves once the table can be used. The signal bounds the wait. */
  async createIfMissing(abortSignal: AbortSignal): Promise<void> {
    const describe = new DescribeTableCommand({ TableName: this.table });
    for (;;) {
      try {
        const { Table } = await this.client.send(describe, { abortSignal });
        if (Table?.TableStatus !== "CREATING") return;
      } catch (error) {
        if (!isMissing(error)) throw this.translate(error);
        await this.createTable(abortSignal);
      }
      await delay(TABLE_POLL_MS);
    }
  }

  private async createTable(abortSignal: AbortSignal): Promise<void> {
    const command = new CreateTableCommand({
      TableName: this.table,
      BillingMode: "PAY_PER_REQUEST",
      AttributeDefinitions: ["pk", "sk"].map((AttributeName) => ({ AttributeName, AttributeType: "S" })),
      KeySchema: [
        { AttributeName: "pk", KeyType: "HASH" },
        { AttributeName: "sk", KeyType: "RANGE" },
      ],
    });
    await this.client.send(command, { abortSignal }).catch((error: unknown) => {
      if (errorName(error) !== "ResourceInUseException") throw this.translate(error);
    });
  }

  private async conditional(request: Promise<unknown>): Promise<boolean> {
    try {
      await request;
      return true;
    } catch (error) {
      if (errorName(error) === "ConditionalCheckFailedException") return false;
      throw this.translate(error);
    }
  }

  private translating<Value>(request: Promise<Value>): Promise<Value> {
    return request.catch((error: unknown) => Promise.reject(this.translate(error)));
  }

  private translate(error: unknown): Error {
    return awsError(error, `DynamoDB table ${quote(this.table)}`);
  }
}

function toKey({ space, name }: ItemKey): Attributes {
  return { pk: { S: space }, sk: { S: name } };
}

function toItem(attributes: Attributes): Item {
  const bytes = attributes.d?.B ?? new Uint8Array();
  return { version: attributes.v?.S ?? "", value: asBuffer(bytes) };
}

function atVersion(version: string): { ConditionExpression: string; ExpressionAttributeValues: Attributes } {
  return { ConditionExpression: "v = :version", ExpressionAttributeValues: { ":version": { S: version } } };
}
