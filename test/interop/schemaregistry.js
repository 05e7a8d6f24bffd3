// Drives @confluentinc/schemaregistry, with kafkajs to carry the records. See registry.test.js for the arguments.
import { createRequire } from "node:module";
import kafkajs from "kafkajs";
import { tool } from "./processes.js";

const load = createRequire(`${tool("schemaregistry")}/`);
const library = load("@confluentinc/schemaregistry");
const [action, url, broker, schemaType, topic, ...rest] = process.argv.slice(2);
const basicAuthCredentials = { credentialsSource: "USER_INFO", userInfo: `user:${process.env.REGISTRY_KEY}` };
const registry = new library.SchemaRegistryClient({ baseURLs: [url], basicAuthCredentials });
const kafka = new kafkajs.Kafka({ brokers: [broker], logLevel: kafkajs.logLevel.NOTHING });
const prefix = { AVRO: "Avro", JSON: "Json", PROTOBUF: "Protobuf" }[schemaType];
const newSerde = (kind, config) => new library[prefix + kind](registry, library.SerdeType.VALUE, config);

/** What protoc would generate for each version. */
function orderType(version) {
  const { create, createFileRegistry } = load("@bufbuild/protobuf");
  const { FileDescriptorProtoSchema, FieldDescriptorProto_Type: TYPE } = load("@bufbuild/protobuf/wkt");
  const field = [
    { name: "id", jsonName: "id", number: 1, type: version === 2 ? TYPE.STRING : TYPE.INT64 },
    { name: "note", jsonName: "note", number: 2, type: TYPE.STRING },
  ].slice(0, version + 1);
  const file = { name: "order.proto", package: "shop", syntax: "proto3", messageType: [{ name: "Order", field }] };
  return createFileRegistry(create(FileDescriptorProtoSchema, file), () => undefined).getMessage("shop.Order");
}

async function serialize(version, value) {
  if (schemaType !== "PROTOBUF") {
    const useSchemaId = await registry.register(`${topic}-value`, { schemaType, schema: rest[version] });
    return newSerde("Serializer", { useSchemaId, validate: true }).serialize(topic, value);
  }
  const [serializer, type] = [newSerde("Serializer", { autoRegisterSchemas: true }), orderType(version)];
  serializer.registry.add(type);
  return serializer.serialize(topic, load("@bufbuild/protobuf").create(type, value));
}

if (action === "produce") {
  const producer = kafka.producer({ createPartitioner: kafkajs.Partitioners.DefaultPartitioner });
  await producer.connect();
  for (const [version, value] of [{ id: 1 }, { id: 2, note: "é" }].entries())
    await producer.send({ topic, messages: [{ value: await serialize(version, value) }] });
  await producer.disconnect();
  await serialize(2, { id: "3", note: "" }).catch((error) => console.log(error.status ?? error));
} else {
  const [consumer, deserializer] = [
    kafka.consumer({ groupId: topic, maxWaitTimeInMs: 100 }),
    newSerde("Deserializer", {}),
  ];
  let left = Number(rest[0]);
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    async eachMessage({ message }) {
      const { id, note } = await deserializer.deserialize(topic, message.value);
      console.log(JSON.stringify({ id: Number(id), note: note || undefined }));
      if (--left === 0) void consumer.disconnect();
    },
  });
}
