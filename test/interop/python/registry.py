"""Drives confluent-kafka's serializers. See ../registry.test.js for the arguments."""

import json
import os
import sys

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient, SchemaRegistryError
from confluent_kafka.serialization import MessageField, SerializationContext

action, url, broker, schema_type, topic, *rest = sys.argv[1:]
registry = SchemaRegistryClient({"url": url, "basic.auth.user.info": f"user:{os.environ['REGISTRY_KEY']}"})
context = SerializationContext(topic, MessageField.VALUE)


def order_class(version):
    """What protoc would generate for each version."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="order.proto", package="shop", syntax="proto3")
    fields = [("id", field.TYPE_STRING if version == 2 else field.TYPE_INT64), ("note", field.TYPE_STRING)]
    message = file.message_type.add(name="Order")
    for number, (name, kind) in enumerate(fields[: version + 1], 1):
        message.field.add(name=name, number=number, type=kind, label=field.LABEL_OPTIONAL)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Order"))


def serialize(version, value):
    if schema_type == "AVRO":
        from confluent_kafka.schema_registry.avro import AvroSerializer

        return AvroSerializer(registry, rest[version])(value, context)
    if schema_type == "JSON":
        from confluent_kafka.schema_registry.json_schema import JSONSerializer

        return JSONSerializer(rest[version], registry)(value, context)
    from confluent_kafka.schema_registry.protobuf import ProtobufSerializer

    order = order_class(version)
    return ProtobufSerializer(order, registry)(order(**value), context)


def deserialize(data):
    if schema_type == "AVRO":
        from confluent_kafka.schema_registry.avro import AvroDeserializer

        return AvroDeserializer(registry)(data, context)
    if schema_type == "JSON":
        from confluent_kafka.schema_registry.json_schema import JSONDeserializer

        return JSONDeserializer(None, schema_registry_client=registry)(data, context)
    from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer

    order = ProtobufDeserializer(order_class(1), schema_registry_client=registry)(data, context)
    return {field.name: value for field, value in order.ListFields()}


if action == "produce":
    producer = Producer({"bootstrap.servers": broker})
    for version, value in enumerate([{"id": 1}, {"id": 2, "note": "é"}]):
        producer.produce(topic, serialize(version, value))
    producer.flush(30)
    try:
        serialize(2, {"id": "3", "note": ""})
    except SchemaRegistryError as error:
        print(error.http_status_code)
else:
    consumer = Consumer({"bootstrap.servers": broker, "group.id": "none", "enable.auto.commit": False})
    consumer.assign([TopicPartition(topic, 0, 0)])
    for message in consumer.consume(int(rest[0]), 60):
        print(json.dumps(deserialize(message.value())))
    consumer.close()
