"""The fields of `from insights`."""

from operator import attrgetter

from tailwatch.pipeline.basics.times import parse_time
from tailwatch.pipeline.basics.values import Timestamp
from tailwatch.pipeline.language.expressions.fields import Fields, below
from tailwatch.pipeline.language.expressions.typed import (
    LIST,
    NUMBER,
    OBJECT,
    STRING,
    TIMESTAMP,
    Kinds,
    Typed,
)
from tailwatch.pipeline.log.entries import JsonObject
from tailwatch.pipeline.log.revisions import InsightEvent

_KINDS: dict[Kinds, str] = {
    STRING: "insightVersion insightId namespace kind statement status reason supersedes subject.type "
    "subject.id sourceQuery.queryHash sourceQuery.sessionql producer.skill.name producer.skill.version "
    "producer.model.provider producer.model.model producer.promptHash producer.redactionPolicyHash "
    "actor.type actor.id",
    NUMBER: "revision confidence globalSeq",
    LIST: "evidenceEventIds dependsOn",
    OBJECT: "subject sourceQuery producer producer.skill producer.model actor",
}
_insight = attrgetter("insight")


def insight_row(event: InsightEvent) -> JsonObject:
    return {"insight": event.insight}


INSIGHT_FIELDS: Fields = {
    ("globalSeq",): Typed(attrgetter("global_seq"), NUMBER),
    ("insight",): Typed(_insight, OBJECT),
    ("insight", "createdAt"): Typed(
        lambda event: Timestamp(parse_time(event.insight["createdAt"]) or 0), TIMESTAMP
    ),
    **{
        ("insight", *name.split(".")): Typed(below(_insight, tuple(name.split("."))), kinds)
        for kinds, names in _KINDS.items()
        for name in names.split()
    },
}
