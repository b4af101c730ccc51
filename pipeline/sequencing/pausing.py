"""The commands that set and end a subscription's pauses."""

from msgspec import Struct
from msgspec.structs import replace

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.log.pauses import MOST_PAUSES, PausePeriod


class Pause(Struct, tag="pause"):
    """Pause all of a subscription's alerts from now until a time, in place of any earlier such command.

    If `until` is 0, it ends every pause of all alerts that is in force.
    """

    id: str
    key: str
    until: int
    set_by: str | None = None
    comment: str | None = None


class AddPause(Struct, tag="add_pause"):
    """Add a pause to those that a subscription has."""

    id: str
    key: str
    pause: PausePeriod


class EndPause(Struct, tag="end_pause"):
    """End one pause, or cancel it before it begins."""

    id: str
    key: str
    pause_id: str


PauseCommand = Pause | AddPause | EndPause


def with_pauses_changed(definition: Definition, command: PauseCommand, wall: int) -> Definition:
    """Apply a command. The pauses that have run out are dropped on the way."""
    pauses = [each for each in definition.pauses_after(wall) if not each.configured]
    if isinstance(command, EndPause):
        pauses = [each for each in pauses if each.id != command.pause_id]
    elif isinstance(command, AddPause):
        pauses = [*(each for each in pauses if each.id != command.pause.id), command.pause]
    elif command.until:
        added = PausePeriod(0, command.until, {}, command.set_by, wall, command.comment)
        pauses = [*(each for each in pauses if each.labels or each.start), added]
    else:
        pauses = [each for each in pauses if each.labels or not each.is_in_force(wall)]
    if len(pauses) > MOST_PAUSES:
        raise TailwatchError("resource_limit", f"a subscription may have {MOST_PAUSES} pauses; end one first")
    return replace(definition, paused_until=0, pauses=tuple(pauses))
