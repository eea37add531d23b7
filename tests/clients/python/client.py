"""The kafka-python client. The README lists its arguments."""

import logging
import sys

from kafka import KafkaConsumer, KafkaProducer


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
        topic, bootstrap_servers=bootstrap.split(","), group_id=group, auto_offset_reset="earliest"
    )
    for _ in range(count):
        record = next(consumer)
        print(record.topic, record.value.decode())
    consumer.commit()
    consumer.close()


if __name__ == "__main__":
    mode, bootstrap, topic, *rest = sys.argv[1:]
    if mode == "crowd":
        crowd(bootstrap, topic, *map(int, rest))
    else:
        {"produce": produce, "consume": consume}[mode](bootstrap, topic, rest[0], int(rest[1]))
