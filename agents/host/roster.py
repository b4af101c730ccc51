"""List and change any principal's durable subscriptions for an operator, with the service up or down."""

from collections.abc import Iterable
from typing import Literal
from uuid import uuid4

from tailwatch.agents.host.node import Node
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.log.entries import Definition, JsonObject, owned_key
from tailwatch.pipeline.log.reading import clock_after
from tailwatch.pipeline.sequencing.commands import Command, Delete, Halt, Restart
from tailwatch.pipeline.shards.member import Progress, Stage
from tailwatch.pipeline.shards.shard import shard_of
from tailwatch.runtime.clock import wall_clock

Action = Literal["stop", "start", "delete"]
MAX_REASON = 500
STATES: dict[Stage, str] = {
    "compiling": "replaying",
    "waiting": "waiting",
    "loading": "replaying",
    "behind": "replaying",
    "front": "live",
    "stopped": "stopped",
}


class ConfiguredError(TailwatchError):
    """An operator tried to delete a subscription that the configuration declares."""

    def __init__(self) -> None:
        message = "this subscription is in the configuration; remove it there, or stop it"
        super().__init__("permission_denied", message)


def describe(
    node: Node, definition: Definition, progress: Progress | None = None, front: int = 0
) -> JsonObject:
    """Describe a subscription. `progress` is None if its shard has not reached it, or cannot be asked."""
    replica, stop = node.replica, node.replica.stop_of(definition)
    state = "stopped" if stop else STATES[progress.stage] if progress else "unknown"
    lag_entries = lag_seconds = None
    if progress and state != "stopped":
        position = min(progress.position if state == "replaying" else front, replica.head.global_seq)
        lag_entries = replica.head.global_seq - position
        if position >= replica.floor and (clock := clock_after(replica, position)):
            lag_seconds = max(wall_clock() - clock, 0) / 1000
    return {
        "name": definition.name,
        "principal": definition.principal,
        "origin": "configuration" if definition.configured else "api",
        "shard": shard_of(definition.key, node.settings.shards),
        "state": state,
        "reason": stop.message if stop else progress.stop_reason if progress else None,
        "lagSeconds": lag_seconds,
        "lagEntries": lag_entries,
        "stateEntries": progress.entries if progress else None,
        "stateBytes": progress.weight if progress else None,
        "query": definition.query,
    }


def largest_first(described: Iterable[JsonObject]) -> list[JsonObject]:
    return sorted(
        described,
        key=lambda each: (-(each["stateBytes"] or 0), each["principal"] or "", each["name"], each["origin"]),
    )


def find(node: Node, name: str, principal: str | None) -> Definition:
    """Find a subscription. The principal may be None if only one subscription has this name."""
    definitions = node.replica.definitions
    if principal is not None and (made := definitions.get(owned_key(principal, name))):
        return made
    found = [
        each for each in definitions.values() if each.name == name and principal in (None, each.principal)
    ]
    if not found:
        raise TailwatchError("not_found", "there is no such subscription")
    if ownerless := [each for each in found if each.principal is None]:
        return ownerless[0]
    if len(found) > 1:
        owners = ", ".join(sorted(repr(each.principal) for each in found)[:10])
        raise TailwatchError("invalid_parameter", f"several have this name, so name the principal: {owners}")
    return found[0]


def command_for(action: Action, definition: Definition, reason: str | None) -> Command:
    """The command for an action. `start` begins anew, so use it only for a stopped subscription."""
    if reason and not (len(reason) <= MAX_REASON and reason.isprintable()):
        raise TailwatchError("invalid_parameter", f"a reason has at most {MAX_REASON} printable characters")
    because = f": {reason}" if reason else ""
    if action == "start":
        return Restart(uuid4().hex, definition.key, definition.incarnation)
    if action == "stop":
        return Halt(uuid4().hex, definition.key, f"an operator has stopped the subscription{because}")
    if definition.configured:
        raise ConfiguredError
    return Delete(uuid4().hex, definition.key, f"an operator has deleted the subscription{because}")
