"""Drives confluent-kafka or kafka-python. See ../clients.js for the arguments."""

import sys

client, action, broker, topic, *rest = sys.argv[1:]
settings = dict(word.split("=", 1) for word in rest if "=" in word)


def lines():
    return [line.rstrip(b"\n").split(b"\t", 1) for line in sys.stdin.buffer]


def show(key, value, headers):
    sys.stdout.buffer.write(b"\t".join([key, value, b"from=" + dict(headers)["from"]]) + b"\n")
    sys.stdout.buffer.flush()


def confluent():
    from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition

    config = {"bootstrap.servers": broker, **settings}
    if action == "produce":
        producer, errors = Producer(config), []
        for key, value in lines():
            producer.produce(topic, value, key, headers={"from": client}, on_delivery=lambda error, _: errors.append(error))
        if producer.flush(30) or any(errors):
            sys.exit(f"Not delivered: {errors}")
        return
    if action == "transact":
        producer, sent = Producer({**config, "transactional.id": rest[0]}), lines()
        group = Consumer({**config, "group.id": rest[0]}).consumer_group_metadata()
        producer.init_transactions(30)
        for offset, end in [(2, producer.abort_transaction), (1, producer.commit_transaction)]:
            producer.begin_transaction()
            for key, value in sent:
                producer.produce(topic, value, key, headers={"from": client})
            producer.flush(30)
            producer.send_offsets_to_transaction([TopicPartition(topic, 0, offset)], group, 30)
            end(30)
        return
    in_group = rest[0] != "-"
    consumer = Consumer({**config, "group.id": rest[0], "auto.offset.reset": "earliest", "enable.auto.commit": in_group})
    if in_group:
        consumer.subscribe(topic.split(","))
    else:
        consumer.assign([TopicPartition(topic, 0)])
    for _ in range(int(rest[1])):
        message = consumer.poll()
        while "," in topic and message.error() and message.error().name() == "UNKNOWN_TOPIC_OR_PART":
            message = consumer.poll()
        if message.error():
            raise KafkaException(message.error())
        show(message.key(), message.value(), message.headers())
    consumer.close()


def kafka_python():
    from kafka import KafkaConsumer, KafkaProducer

    config = {"bootstrap_servers": broker, **{name.replace(".", "_"): value for name, value in settings.items()}}
    if action == "produce":
        producer = KafkaProducer(**config)
        for sent in [producer.send(topic, value, key, [("from", client.encode())]) for key, value in lines()]:
            sent.get(30)
        producer.close()
        return
    consumer = KafkaConsumer(topic, group_id=rest[0], auto_offset_reset="earliest", **config)
    for _ in range(int(rest[1])):
        message = next(consumer)
        show(message.key, message.value, message.headers)
    consumer.close()


{"confluent-kafka": confluent, "kafka-python": kafka_python}[client]()
