"""The part of an explanation that only the subscription's shard knows: its deliveries, and whether it
stopped.

A worker that lacks the shard asks the others. It sends them `Wanted` in place of the caller's body, so that
they do not work the explanation out again.
"""

import msgspec

from tailwatch.agents.host.shards.fate_reader import FateReader
from tailwatch.api.handling.call import Call
from tailwatch.api.handling.peers import ask_peers, running_here
from tailwatch.models.base import Payload
from tailwatch.models.fates import DeliveryFates, SinkFate
from tailwatch.models.requests import Body
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.shards.shard import shard_of

_LISTED = 20
_EFFECTS = {
    "enter": "fired the alert",
    "update": "updated the alert",
    "leave": "resolved the alert",
    "row": "reported a match",
    "late": "reported a late event",
    "ranking": "gave a new ranking",
}


class Wanted(Body):
    """The deliveries about a resource, or with a group's key, that were made by some time."""

    id: str
    key: str | None
    made_by: int | None


class Delivered(Payload):
    """What the shard answers."""

    deliveries: list[DeliveryFates]
    stop_reason: str | None
    gave_up: bool
    """Whether the search ended early, because the subscription has so many other deliveries."""


async def delivered(call: Call, definition: Definition, wanted: Wanted) -> Delivered | None:
    """It is None if no worker that has the shard answers."""
    runner = call.host.shards.get(shard_of(definition.key, call.node.settings.shards))
    if runner is None or runner.stopped:
        answers = await ask_peers(call, wanted.model_dump_json(by_alias=True).encode())
        return msgspec.convert(answers[0], Delivered) if answers else None
    reader = FateReader(call.node, runner, definition, call.grants, wanted.key, wanted.id, wanted.made_by)
    deliveries, running = await reader.read(_LISTED, call.turn), running_here(call, definition)
    gave_up = reader.place is not None and len(deliveries) < _LISTED
    return Delivered(deliveries, running[1].channel.stop_reason if running else None, gave_up)


def in_words(found: Delivered | None) -> list[str]:
    """The sentences that end a verdict."""
    if found is None:
        return ["Its deliveries are unknown, because the worker that has them does not answer."]
    sentences = []
    if found.deliveries and (last := found.deliveries[0]).sinks:
        effect = _EFFECTS.get(last.kind, "was a notice")
        sentences.append(f"The last delivery about it, made at {last.time}, {effect}.")
        sentences += map(_fate_in_words, last.sinks)
    if found.gave_up:
        sentences.append("Only the newest deliveries were searched; `tailwatch fates` lists the older ones.")
    return sentences


def _fate_in_words(fate: SinkFate) -> str:
    if fate.fate == "sent":
        return f"It was sent to the sink {fate.sink}."
    if fate.fate == "unknown":
        return f"There is no record of whether it was sent to the sink {fate.sink}."
    return f"It has not reached the sink {fate.sink}. {fate.detail.removesuffix('.')}."
