"""Rules that are edited, and whose principal's grants change, while the faults go on.

A few resources stand still for the whole run, and all others are deleted at its end. So the rows that these
views must end with, and those that were true throughout, follow from the terms that the run went through.
"""

import re
import threading
from collections import Counter, defaultdict
from typing import NamedTuple

from tests.faults.workload import POLICY_GRANTS, STANDING
from tests.support.receivers import SECRET
from tests.support.site import policy_text

PRINCIPAL = "carol"
GRANTABLE = ("prod", "prod-eu", "staging")
RULES = {
    "loaded": "project resource.data.place as place",
    "loaded-for": "for 1s | project resource.data.place as place",
    "loaded-by-place": "group by resource.data.place as place | summarize count() as n",
}
_THRESHOLDS = (10, 30, 50, 70)


class Terms(NamedTuple):
    threshold: int = 30
    has_staging: bool = True

    def rows(self):
        """Of the standing resources, by rule and key."""
        places = {
            name: f"at:{workspace}:host"
            for name, (workspace, load) in STANDING.items()
            if load > self.threshold
            and (workspace == "prod" or (workspace == "staging" and self.has_staging))
        }
        rows = {
            (rule, name): {"place": place}
            for rule in ("loaded", "loaded-for")
            for name, place in places.items()
        }
        counts = Counter(places.values()).items()
        return rows | {("loaded-by-place", place): {"place": place, "n": n} for place, n in counts}


class Changes:
    """It adds these rules to a configuration, and rewrites that and the policy."""

    def __init__(self, config, webhook_url):
        self.terms = [Terms()]
        self._config, self._lock = config, threading.Lock()
        self._fixed = f"""{config.read_text()}
            [sinks.follower]
            type = "webhook"
            url = "{webhook_url}"
            secret = "{SECRET}"
            max_backoff = "2s"
        """
        self._write()

    def edit(self, random):
        with self._lock:
            now = self.terms[-1]
            self.terms.append(
                now._replace(threshold=random.choice([t for t in _THRESHOLDS if t != now.threshold]))
            )
            self._write()

    def change_grants(self, _random):
        with self._lock:
            self.terms.append(self.terms[-1]._replace(has_staging=not self.terms[-1].has_staging))
            self._write()

    def set_shards(self, count):
        with self._lock:
            self._fixed = re.sub(r"shards = \d+", f"shards = {count}", self._fixed)
            self._write()

    def _write(self):
        threshold, has_staging = self.terms[-1]
        staging = ', { workspace = "staging" }' * has_staging
        grants = f'grants = [{{ workspace = "prod" }}{staging}]'
        rules = "".join(
            f"""
            [subscriptions.{name}]
            principal = "{PRINCIPAL}"
            query = 'from resources | where resource.data.load > {threshold} | {rest}'
            sinks = ["stream", "follower"]
            alert.severity = "critical"
            """
            for name, rest in RULES.items()
        )
        texts = {
            self._config.with_name("policy.toml"): policy_text(POLICY_GRANTS | {PRINCIPAL: grants}),
            self._config: self._fixed + rules,
        }
        for path, text in texts.items():  # each is replaced whole, since a worker may be starting
            (written := path.with_suffix(".new")).write_text(text)
            written.replace(path)


def untruths(terms, arrivals, stalled=()):
    """Each rule of the checker's that one sink's deliveries break, with the detail.

    No sender can call back a request that is on its way. So a `stalled` delivery does not count if a later
    one of its row has overtaken it.
    """
    last_seq = {}
    held, seen, identities, resolved = {}, set(), defaultdict(set), set()
    for each in arrivals:
        if each["subscription"] in RULES and each["kind"] != "notice" and each["deliveryId"] not in seen:
            seen.add(each["deliveryId"])
            name = each["subscription"], each["key"][0] if isinstance(each["key"], list) else each["key"]
            if each["deliveryId"] in stalled and each["seq"] < last_seq.get(name, 0):
                continue
            last_seq[name] = each["seq"]
            if each["kind"] == "leave":
                held.pop(name, None)
                resolved.add(name)
            else:
                held[name] = each["row"]
                identities[name].add((each["alert"]["key"], each["alert"]["since"]))
    wanted = terms[-1].rows()
    for name in sorted({*held, *wanted}):
        if held.get(name) != wanted.get(name):
            yield "sink differs from view", f"{name} should be {wanted.get(name)}, but is {held.get(name)}"
    for name in sorted(set.intersection(*(set(each.rows()) for each in terms))):
        if name in resolved:
            yield "true alert resolved", f"{name} was true throughout"
        elif len(identities[name]) > 1:
            yield "true alert changed", f"{name} came as each of {identities[name]}"
