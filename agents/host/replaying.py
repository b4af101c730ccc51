"""The sequencer's side of replaying records."""

from collections.abc import Sequence

from agents.host.writer import LogWriter
from pipeline.commands import Command
from pipeline.replay import Replay, Replayer


async def decide_replays(writer: LogWriter, commands: Sequence[Command | Replay]) -> list[Command]:
    """In as many batches as they need. Returns the other commands."""
    node = writer.node
    replays = [each for each in commands if isinstance(each, Replay)]
    while replays:
        async with writer.drafting() as draft:
            replays = replays[Replayer(draft, node.replica, node.settings.for_sequencer()).decide(replays) :]
    return [each for each in commands if not isinstance(each, Replay)]
