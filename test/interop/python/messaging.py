"""Drives paho-mqtt and Qpid Proton, and prints what each saw as JSON. The arguments are the library, a URL and a key."""

import json
import queue
import sys
import uuid
from urllib.parse import urlparse

import proton
from paho.mqtt import client as mqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from proton.utils import BlockingConnection, LinkDetached


def connect_paho(url, key, client_id, protocol, will=None):
    """Returns a client with a persistent session, and a queue of the events that it has had."""
    address = urlparse(url)
    is_five = protocol == mqtt.MQTTv5
    client = mqtt.Client(
        mqtt.CallbackAPIVersion.VERSION2,
        client_id,
        protocol=protocol,
        clean_session=None if is_five else False,
        transport="websockets" if address.scheme == "ws" else "tcp",
        reconnect_on_failure=False,
    )
    events = queue.Queue()
    client.on_connect = lambda _client, _data, flags, _reason, _properties: events.put(flags.session_present)
    client.on_subscribe = lambda _client, _data, _id, codes, _properties: events.put(codes[0].value)
    client.on_message = lambda _client, _data, message: events.put(message)
    client.on_disconnect = lambda *_: events.put("closed")
    client.username_pw_set("any", key)
    if will:
        client.will_set(*will)
    properties = Properties(PacketTypes.CONNECT)
    properties.SessionExpiryInterval = 60
    extra = {"clean_start": False, "properties": properties} if is_five else {}
    client.connect(address.hostname, address.port, **extra)
    client.loop_start()
    return client, lambda: events.get(timeout=20)


def use_paho(url, key):
    seen = {}
    for name, protocol in {"3.1.1": mqtt.MQTTv311, "5": mqtt.MQTTv5}.items():
        base = f"paho/{uuid.uuid4()}"
        subscriber, event = connect_paho(url, key, f"{base} in", protocol)
        was_present = [event()]
        subscriber.subscribe(f"{base}/#", 2)
        granted = event()
        subscriber.disconnect()
        event()

        publisher, publisher_event = connect_paho(url, key, f"{base} out", protocol, (f"{base}/will", "gone", 1))
        publisher_event()
        properties = Properties(PacketTypes.PUBLISH)
        properties.UserProperty = [("b", "1"), ("a", "2"), ("b", "3")]
        for qos in (1, 2):
            sent = publisher.publish(f"{base}/a", f"at {qos}", qos, properties=properties if name == "5" else None)
            sent.wait_for_publish(20)
        publisher.loop_stop()
        publisher.socket().close()

        subscriber, event = connect_paho(url, key, f"{base} in", protocol)
        was_present.append(event())
        messages = [event() for _ in range(3)]
        subscriber.disconnect()
        seen[name] = {
            "wasPresent": was_present,
            "granted": granted,
            "messages": sorted([message.payload.decode(), message.qos] for message in messages),
            "userProperties": getattr(messages[0].properties, "UserProperty", None),
        }
    return seen


def use_proton(url, key):
    connection = BlockingConnection(url, timeout=20, user="any", password=key, allow_insecure_mechs=True, heartbeat=1)
    properties = {"int": proton.int32(1), "symbol": proton.symbol("s"), "bytes": b"\xff", "none": None}
    bodies = ["text", b"\x00\xff", {"list": [1, 2.5]}, proton.Described(proton.symbol("my:type"), "described")]
    sender = connection.create_sender("/topics/proton")
    for body in bodies:
        sender.send(proton.Message(body=body, properties=properties, id=uuid.UUID(int=1)))

    receiver = connection.create_receiver("/queues/proton", credit=10)
    receiver.receive()
    receiver.release(delivered=False)
    received = []
    for _ in bodies:
        received.append(receiver.receive())
        receiver.accept()
    receiver.close()
    try:
        connection.create_receiver("/topics/proton")
    except LinkDetached as refusal:
        condition = refusal.condition
    connection.close()
    got = [bytes(one.body) if isinstance(one.body, memoryview) else one.body for one in received]
    return {
        "hasSameBodies": got == bodies[1:] + bodies[:1],
        "types": [type(value).__name__ for value in received[0].properties.values()],
        "id": str(received[0].id),
        "deliveryCounts": [one.delivery_count for one in received],
        "condition": condition,
    }


print(json.dumps({"paho": use_paho, "proton": use_proton}[sys.argv[1]](*sys.argv[2:])))
