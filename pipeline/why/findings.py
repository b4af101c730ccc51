"""What an explanation says. Times are RFC 3339 text, by the log's clock."""

from typing import Any

from msgspec import Struct

from tailwatch.pipeline.log.entries import JsonObject


class Part(Struct, rename="camel", kw_only=True, omit_defaults=True):
    """A JSON object in an explanation. A key that has its default is left out."""


class Condition(Part, kw_only=True):
    """One term of a rule, and what it gave."""

    stage: str
    """Where it stands: where, lookup, count_if, step, unless, having (a later `where`) or until."""
    text: str
    value: bool | None
    """Null is unknown, which does not pass."""
    values: JsonObject
    """What it read and computed, by the text of each field, parameter and operand."""
    terms: list["Condition"] = []
    """The parts of an `and`, `or`, `not` or lookup. For `any` and `all`, the condition on some elements."""
    element: int | None = None
    """In `any` or `all`, the index of the element. Those that decide the answer come first."""
    name: str | None = None
    """The name of its lookup, aggregate or step."""
    step: int | None = None
    """The number of its step in a pattern, from 1."""
    event_id: str | None = None
    """In a pattern, the event that it was tried on."""
    tried: bool = True
    """False if there was nothing to try it on, as for a step that an attempt has not reached."""
    withheld: bool = False
    """Whether values are left out, because they could reveal a secret parameter or are too many."""


class Timer(Part, kw_only=True):
    """A deadline that the rule is waiting for, or that has passed."""

    kind: str
    """It is for, keep, age, window or within."""
    since: str | None
    due: str | None
    """Both times are null if it elapsed earlier than the explanation had to read."""
    elapsed: bool
    text: str | None = None
    """For an age, its comparison."""


class Window(Part, kw_only=True):
    """A window in which the resource's last event falls."""

    start: str
    end: str
    closed: bool
    """If it is still open, the group's values are those so far."""
    partial: bool = False
    """Whether retention has removed events that it needs."""


class Group(Part, kw_only=True):
    """The group to which the resource's values belong."""

    key: list[Any]
    member: bool
    """Whether the resource, or its last event, counts in it."""
    values: JsonObject | None
    """Its keys and aggregates, or null if it is empty."""
    window: Window | None = None


class Happening(Part, kw_only=True):
    """An event."""

    event_id: str
    operation: str
    time: str
    """Its `event.time`."""


class Attempt(Part, kw_only=True):
    """An attempt to match a pattern."""

    outcome: str
    """It is waiting, matched, filtered (by a later `where`), ended (by an event) or expired."""
    events: list[Happening]
    """The event that filled each step so far."""
    deadline: str
    ended_by: Happening | None = None


class ExplainedResource(Part, kw_only=True):
    """The resource that is explained."""

    id: str
    type: str | None
    workspace_id: str | None
    origin: str
    """It is kessel, sessions, or the name of a declared source."""
    deleted: bool


class Finding(Part, kw_only=True):
    """What a rule made of one resource."""

    resource: ExplainedResource
    state: str
    """For a view: firing, pending or inactive. For a rule on events: matched, pending, late or inactive.

    An operator is told hidden if the subscription's principal may not see the resource.
    """
    verdict: str
    conditions: list[Condition]
    timers: list[Timer]
    since: str | None = None
    """When it began to fire, to be pending or to be inactive, if the explanation read that far back."""
    event: Happening | None = None
    """For a rule on events, the resource's last event."""
    group: Group | None = None
    attempts: list[Attempt] = []
    """The pattern's attempts that bear on the resource. The conditions are those of the first."""
    rank: int | None = None
    """The place of the resource or its group in a ranked view, from 1."""
