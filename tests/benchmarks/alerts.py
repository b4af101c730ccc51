"""A topic of alerts. A run only gathers them, so that the observer takes little of the machine."""

import time

from msgspec.json import decode, encode

_POLL_MS = 20


class Alerts:
    def __init__(self, cluster, topic):
        cluster.create(topic)
        self.values, self.arrivals = [], []
        self._cluster, self._consumer = cluster, cluster.follow(topic)

    def poll(self):
        """Waits briefly, and returns how many came."""
        fetched = self._cluster.run(self._consumer.getmany(timeout_ms=_POLL_MS))
        values = [record.value for records in fetched.values() for record in records]
        self.values += values
        self.arrivals += [time.monotonic()] * len(values)
        return len(values)

    def deliveries(self):
        """Tailwatch wraps each in a CloudEvent, and the peers send it bare."""
        return [message.get("data", message) for message in map(decode, self.values)]

    def close(self):
        self._cluster.run(self._consumer.stop())


def comparable(subscription, kind, row):
    return encode([subscription, kind, row], order="sorted").decode()


def as_comparable(delivery):
    if "op" in delivery:  # Flink writes the changes of a join in Debezium's form
        kind, side = ("leave", "before") if delivery["op"] == "d" else ("enter", "after")
        delivery = delivery[side] | {"kind": kind}
    row = delivery.get("row", delivery.get("rows"))
    return comparable(delivery["subscription"], delivery.get("kind", "row"), row)
