"""Where a contender's alerts arrive. `take` waits briefly, and gives new (subscription, row) pairs."""

import time

from msgspec.json import decode

POLL_SECONDS = 0.02


class TopicAlerts:
    def __init__(self, cluster, topic):
        cluster.create(topic)
        self._cluster, self._consumer = cluster, cluster.follow(topic)

    def take(self):
        fetched = self._cluster.run(self._consumer.getmany(timeout_ms=POLL_SECONDS * 1000))
        return [_alert(decode(record.value)["data"]) for records in fetched.values() for record in records]

    def close(self):
        self._cluster.run(self._consumer.stop())


class FileAlerts:
    def __init__(self, path):
        path.touch()
        self._file, self._unfinished = path.open("rb"), b""

    def take(self):
        time.sleep(POLL_SECONDS)
        *lines, self._unfinished = (self._unfinished + self._file.read()).split(b"\n")
        return [_alert(decode(line)) for line in lines]

    def close(self):
        self._file.close()


def _alert(delivery):
    return delivery["subscription"], delivery.get("row", delivery)
