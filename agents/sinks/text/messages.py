"""Lay an alert out as a title and a body that fit a service's limits."""

from bisect import bisect_right
from collections.abc import Callable
from typing import NamedTuple

from tailwatch.agents.sinks.text.markup import visible
from tailwatch.pipeline.log.alerts import Alert

_KIND_BY_SEVERITY = {"info": "info", "critical": "failure", "error": "failure", "page": "failure"}
_EVENT_IDS = 10
_LONGEST_FACT = 1000
Size = Callable[[str], int]
"""How much of a service's limit a text takes up, once it is escaped."""


class Message(NamedTuple):
    """An alert as plain text, not yet escaped or cut."""

    key: str
    kind: str
    """One of Apprise's types of notification."""
    title: str
    description: str
    links: dict[str, str]
    facts: dict[str, str]

    @property
    def is_resolved(self) -> bool:
        return self.kind == "success"


def message_of(alert: Alert, url: str | None) -> Message:
    standing = {"firing": f"FIRING, {alert.severity}", "resolved": "RESOLVED"}.get(alert.status)
    is_over = alert.status == "resolved"
    links = {"Runbook": alert.runbook, "Console": url}
    facts = {
        "Since": alert.since,
        "Held back since the last message": alert.held_back,
        "Labels": ", ".join(f"{name}={value}" for name, value in alert.labels.items()),
        "Events": ", ".join(alert.event_ids[:_EVENT_IDS]),
    }
    return Message(
        alert.key,
        "success" if is_over else _kind(alert.severity),
        f"[{standing or alert.severity}] {one_line(alert.summary)}",
        visible(alert.description),
        {name: link for name, link in links.items() if link},
        {name: one_line(str(fact)) for name, fact in facts.items() if fact},
    )


def urgency(severity: str) -> int:
    return ("info", "warning", "failure").index(_kind(severity))


def _kind(severity: str) -> str:
    return _KIND_BY_SEVERITY.get(severity.lower(), "warning")


def one_line(text: str) -> str:
    return " ".join(visible(text).split())


def cut(text: str, room: int, size: Size = len) -> str:
    """The text, or as much of it as fits with an ellipsis."""
    if len(text) <= room and size(text) <= room:
        return text
    lengths = range(1, min(len(text), room) + 1)
    length = bisect_right(lengths, room, key=lambda length: size(text[:length] + "\u2026"))
    return text[:length] + "\u2026" if length else ""


def body_of(message: Message, room: int, size: Size) -> str:
    """Fit the body into `room`. Links and then facts go in whole or not at all; the description is cut."""
    kept_for_description = min(size(message.description[:room]), room // 3)
    footer = ""
    for name, fact in (message.links | message.facts).items():
        line = f"\n{name}: {fact if name in message.links else cut(fact, _LONGEST_FACT)}"
        if size(f"\n{footer}{line}") + kept_for_description <= room:
            footer += line
    footer = f"\n{footer}"
    return (cut(message.description, room - size(footer), size) + footer).strip()
