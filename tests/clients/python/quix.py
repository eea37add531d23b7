"""A stateful Quix Streams job, which prints how often it has seen each key."""

import sys

from quixstreams import Application, State


def count(_value: bytes, state: State) -> int:
    seen: int = state.get("seen", 0) + 1
    state.set("seen", seen)
    return seen


def main(bootstrap: str, topic: str, state_dir: str, records: int) -> None:
    app = Application(
        bootstrap, consumer_group="counter", auto_offset_reset="earliest", state_dir=state_dir
    )
    source = app.topic(topic, value_deserializer="bytes")
    app.dataframe(source).apply(count, stateful=True).update(lambda seen: print("seen", seen))
    app.run(count=records)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4]))
