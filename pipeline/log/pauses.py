"""Pauses, which hold back all of a subscription's alerts for a time, or those with certain labels."""

from collections.abc import Iterable, Mapping
from hashlib import blake2b

import msgspec
from msgspec import Struct

from tailwatch.pipeline.basics.errors import TailwatchError, did_you_mean

Labels = Mapping[str, str]
MOST_PAUSES = 50
"""The most that commands may set on one subscription. Those that have ended do not count."""
USUAL_LAG = 5000
"""By this many milliseconds the log's clock may trail the wall clock although nothing is behind."""


class PausePeriod(Struct, frozen=True, omit_defaults=True):
    """One pause. Its times are by the wall clock."""

    start: int
    """It is 0 if the pause began as soon as it was set."""
    until: int
    labels: dict[str, str] = {}
    """It covers the alerts that have all of these."""
    set_by: str | None = None
    set_at: int = 0
    comment: str | None = None
    configured: bool = False

    @property
    def id(self) -> str:
        """A request that is repeated gets the same id, so it moves the pause's end and adds no second one."""
        named = [self.start, self.labels, self.set_by, self.comment, self.configured and self.until]
        return blake2b(msgspec.json.encode(named, order="sorted"), digest_size=6).hexdigest()

    def is_in_force(self, wall: int) -> bool:
        return self.start <= wall < self.until


def labels_to_match(labels: Labels, severity: str, view_key: str) -> Labels:
    """What a pause can choose an alert by. These have the same names as in Alertmanager."""
    return {**labels, "severity": severity, "key": view_key}


def matches(wanted: Labels, labels: Labels) -> bool:
    return wanted.items() <= labels.items()


def check_labels(wanted: Labels, declared: Iterable[str]) -> None:
    """Refuse a label that no alert can have, because such a pause would hold nothing back."""
    known = sorted(labels_to_match(dict.fromkeys(declared, ""), "", ""))
    for name, value in wanted.items():
        if name not in known:
            raise TailwatchError(
                "invalid_parameter",
                f"this subscription's alerts have no label {name[:50]!r}{did_you_mean(name, known)}"
                f" (they have {', '.join(known)})",
            )
        if not value:
            raise TailwatchError("invalid_parameter", f"the label {name!r} needs a value")
