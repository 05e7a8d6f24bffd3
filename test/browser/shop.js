import { BucketlogClient, bytes } from "../../dist/client.js";

export const ORDERS = 1200;
const ITEMS = ["kettle", "lamp", "notebook", "umbrella", "teapot", "bicycle bell", "atlas"];

/** Made-up data with something on every page. Order `n` is at offset `n / 4` of partition `n % 4`, a second after the last. */
export async function fillShop(url) {
  const client = new BucketlogClient({ url });
  const { admin } = client;
  await admin.createTopic("orders", { partitions: 4, config: { "retention.ms": 30 * 86_400_000 } });
  await admin.createTopic("stock", { config: { "cleanup.policy": "compact" } });
  await admin.createTopic("emails");
  await admin.createTopic("readings", { partitions: 12 });
  const firstMs = Date.now() - 1000 * ORDERS;
  const order = (n) => ({
    key: `customer-${(n * 37) % 211}`,
    value: `{"order":${9007199254740993000n + BigInt(n)},"item":"${ITEMS[n % ITEMS.length]}","quantity":${1 + (n % 3)},"total":${8 + (n % 90)}.50,"gift":${n % 5 === 0},"tags":[]}`,
    headers: { source: n % 100 === 0 ? "phone" : "web" },
    partition: n % 4,
    timestamp: firstMs + 1000 * n,
  });
  await client.producer("orders").append(Array.from({ length: ORDERS }, (_, n) => order(n)));
  await client
    .producer("stock")
    .append(ITEMS.map((key, index) => ({ key, value: index === 3 ? null : `${index * 12}` })));
  await client
    .producer("readings", { value: bytes() })
    .append([{ partition: 0, value: Uint8Array.from({ length: 70 }, (_, at) => (at * 53 + 255) % 256) }]);
  await admin.commitOffsets(
    "billing",
    [300, 280, 300, 195].map((offset, partition) => ({ topic: "orders", partition, offset })),
  );

  await admin.putQueue("mailer", { topic: "emails", visibilityTimeoutMs: 600_000 });
  const email = (n) => ({
    value: `{"kind":"receipt","to":"customer-${n}@example.com"}`,
    delayMs: n >= 25 ? 3_600_000 : undefined,
  });
  await client.producer("emails").append(Array.from({ length: 30 }, (_, n) => email(n)));
  const queue = client.queue("mailer");
  const messages = await queue.receive({ maxMessages: 18 });
  await queue.ack(messages.slice(0, 12));
  await queue.reject(messages.slice(12, 15), { reason: "mailbox does not exist" });
  // Paused, and with a loopback target, so that nothing is sent anywhere.
  const target = { url: "https://127.0.0.1:8443/hooks/orders" };
  await admin.putSubscription("shipping", {
    topics: ["orders"],
    target,
    filter: { keyPrefix: "customer-" },
    paused: true,
  });
  const permissions = [{ access: "write", resource: "topic", name: "orders" }];
  await admin.grantRole("arn:aws:iam::111122223333:role/shop-checkout", { grantId: "manual", permissions });
  return { client, firstMs };
}

/** A fragment for each page, and what shows that it has loaded. */
export const PAGES = {
  overview: ["/overview", "3 dead letters"],
  topics: ["/topics", "1,200"],
  records: ["/topics/orders", "50 records shown"],
  search: ["/topics/orders?header=source%3Dphone", "Finished"],
  record: ["/topics/readings/records/0/0", "Link to this record"],
  partitions: ["/topics/orders/partitions", "A leader only maintains"],
  settings: ["/topics/orders/settings", "cleanup.policy"],
  groups: ["/groups", "billing"],
  group: ["/groups/billing", "Committed"],
  queues: ["/queues", "mailer"],
  queue: ["/queues/mailer", "3 records shown"],
  subscriptions: ["/subscriptions", "shipping"],
  subscription: ["/subscriptions/shipping", "hooks/orders"],
  servers: ["/servers", "Defaults for topics"],
  keys: ["/keys", "No keys yet"],
  roles: ["/keys/roles", "role/shop-checkout"],
  api: ["/api/receive", "Answer 200"],
  missing: ["/topics/nothing", "There is no topic"],
};
