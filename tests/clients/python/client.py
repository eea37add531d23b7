"""The kafka-python client. The README lists its arguments."""

import logging
import os
import sys
import threading
import time

from kafka import KafkaConsumer, KafkaProducer


def login() -> dict[str, str]:
    if "SASL_USER" not in os.environ:
        return {}
    return {
        "security_protocol": "SASL_SSL",
        "ssl_cafile": os.environ["TLS_CA"],
        "sasl_mechanism": "PLAIN",
        "sasl_plain_username": os.environ["SASL_USER"],
        "sasl_plain_password": os.environ["SASL_PASSWORD"],
    }


def steady(bootstrap: str, topic: str, label: str) -> None:
    producer = KafkaProducer(bootstrap_servers=bootstrap.split(","), **login())
    stdin = threading.Thread(target=sys.stdin.read, daemon=True)
    stdin.start()
    n = 0
    while stdin.is_alive():
        value = f"{label}-{n}"
        producer.send(topic, key=value.encode(), value=value.encode()).get()
        print(value, flush=True)
        n += 1
        time.sleep(0.005)
    producer.close()


def produce(bootstrap: str, topic: str, label: str, count: int) -> None:
    producer = KafkaProducer(bootstrap_servers=bootstrap.split(","), compression_type="gzip")
    values = [f"{label}-{n}".encode() for n in range(count)]
    for sent in [producer.send(topic, key=value, value=value) for value in values]:
        sent.get()
    producer.close()


def crowd(bootstrap: str, topic: str, producers: int, records: int, size: int) -> None:
    """Runs many producers at once. A request that times out shows in the log."""
    logging.basicConfig(level=logging.WARNING)
    everyone = [KafkaProducer(bootstrap_servers=bootstrap.split(",")) for _ in range(producers)]
    for sent in [one.send(topic, bytes(size)) for _ in range(records) for one in everyone]:
        sent.get()


def consume(bootstrap: str, topic: str, group: str, count: int) -> None:
    consumer = KafkaConsumer(
        topic,
        bootstrap_servers=bootstrap.split(","),
        group_id=group,
        auto_offset_reset="earliest",
        **login(),
    )
    for _ in range(count):
        record = next(consumer)
        print(record.topic, record.value.decode(), flush=True)
    consumer.commit()
    consumer.close()


if __name__ == "__main__":
    mode, bootstrap, topic, *rest = sys.argv[1:]
    if mode == "crowd":
        crowd(bootstrap, topic, *map(int, rest))
    elif mode == "steady":
        steady(bootstrap, topic, *rest)
    else:
        {"produce": produce, "consume": consume}[mode](bootstrap, topic, rest[0], int(rest[1]))
