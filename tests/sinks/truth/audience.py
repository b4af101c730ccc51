"""The receivers, and what each believes, read only from what reached it."""

import json
import re
import threading
import time
from contextlib import suppress
from random import Random

from tailwatch.pipeline.basics.times import format_time
from tailwatch.runtime.clock import wall_clock
from tests.support.api import Api
from tests.support.processes import json_lines
from tests.support.receivers import HttpReceiver

TIMEOUT_SECONDS = 0.5
OUTAGES = ("refused", "503", "400", "slow", "flaky")
_MARK = re.compile(r"m\d+-in-(\w+)")


class Believer:
    """It drops repeats by their id, as the manual says."""

    def __init__(self, sink):
        self.sink, self.open, self.heard = sink, {}, []
        """The open alerts' rows, by sink, rule and key; and each message, for a report."""
        self.resolved, self.identities, self.marks = set(), {}, {}
        """Of this period: the alerts that were resolved, the keys and times of each, and the new marks."""
        self._ids, self._marks_known, self._lock = set(), set(), threading.RLock()

    def holds(self):
        with self._lock:
            return dict(self.open)

    def begin_period(self):
        with self._lock:
            self.identities = {
                alert: each[-1:] for alert, each in self.identities.items() if alert in self.open
            }
            self.resolved, self.marks = set(), {}

    def close_by_hand(self, keeps):
        with self._lock:
            self.open = {alert: row for alert, row in self.open.items() if keeps(alert[1])}

    def _see(self, text):
        for found in _MARK.finditer(text):
            if found[0] not in self._marks_known:
                self._marks_known.add(found[0])
                self.marks[found[0]] = found[1]

    def _take(self, delivery):
        if delivery["deliveryId"] in self._ids:
            return
        self._ids.add(delivery["deliveryId"])
        rule, key, alert = delivery["subscription"], delivery.get("key"), delivery.get("alert")
        name = self._named(rule, key)
        told = [delivery.get(part) for part in ("kind", "code", "seq", "row")]
        self.heard.append((name, f"{time.time() % 1000:.2f}", delivery["deliveryId"][:6], *told))
        if delivery["kind"] == "leave":
            self.open.pop(name, None)
            self.resolved.add(name)
        elif delivery["kind"] != "notice":
            self.open[name] = delivery["row"]
            if alert:
                self.identities.setdefault(name, []).append((alert["key"], alert["since"]))
        elif delivery["code"] == "restored":
            listed = {self._named(rule, each["key"]) for each in delivery.get("rows") or ()}
            self.open = {name: row for name, row in self.open.items() if name[1] != rule or name in listed}

    def _named(self, rule, key):
        return self.sink, rule, key[0] if isinstance(key, list) else key


class FileReader(Believer):
    def __init__(self, path):
        super().__init__("file")
        self._path, self._read = path, 0

    def holds(self):
        text = self._path.read_text()[self._read :] if self._path.exists() else ""
        text = text[: text.rfind("\n") + 1]
        self._read += len(text)
        self._see(text)
        for delivery in json_lines(text):
            self._take(delivery)
        return super().holds()


class Listener(Believer):
    """An HTTP receiver that can have an outage."""

    def __init__(self, sink):
        super().__init__(sink)
        self.server, self._outage, self._chance = HttpReceiver(self._answer).start(), None, Random(sink)

    def set_outage(self, outage):
        before, self._outage = self._outage, outage
        if outage == "refused" != before:
            self.server.close()
        elif before == "refused" != outage:
            self.server.start()

    def close(self):
        self.server.close()

    def _answer(self, body):
        outage = (
            self._chance.choice((None, "503", "400", "slow")) if self._outage == "flaky" else self._outage
        )
        with self._lock, suppress(json.JSONDecodeError):  # its sender was killed
            self._see(body.decode())
            if outage in (None, "slow"):
                self._accept(json.loads(body))
        time.sleep(1.2 * TIMEOUT_SECONDS if outage == "slow" else 0)
        return {None: 200, "slow": 200, "400": 400}.get(outage, 503)

    def _accept(self, body):
        self._take(body["data"])


class AlertmanagerFront(Listener):
    """It passes requests on to a real Alertmanager, and asks that what is open."""

    def __init__(self, alertmanager, story):
        super().__init__("am")
        self._alertmanager, self._story = alertmanager, story

    def holds(self):
        held = {}
        for alert in self._alertmanager.active():
            if alert["labels"].get("story") == self._story:
                lines = (
                    line.split(": ") for line in alert["annotations"].get("description", "").splitlines()
                )
                row = {name: int(value) if name == "n" else value for name, value in lines}
                name = self._name(alert)
                held[name] = "it is open twice" if name in held else row
        with self._lock:
            self.open = held
        return held

    def _accept(self, alerts):
        for alert in alerts:
            name, is_over = self._name(alert), alert["endsAt"] <= format_time(wall_clock())
            labels, said = alert["labels"], (is_over, alert["annotations"].get("description"))
            if next((each[2:] for each in reversed(self.heard) if each[0] == name), None) != said:
                self.heard.append((name, f"{time.time() % 1000:.2f}", *said))
            if is_over:
                self.resolved.add(name)
            else:
                self.identities.setdefault(name, []).append((str(sorted(labels.items())), alert["startsAt"]))
        Api(self._alertmanager.url).request(
            "POST", "/api/v2/alerts", alerts, {"Content-Type": "application/json"}
        )

    def _name(self, alert):
        return self.sink, alert["labels"]["alertname"], alert["labels"].get("key")
