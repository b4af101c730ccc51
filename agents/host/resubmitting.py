"""The sequencer's side of replaying records."""

from collections.abc import Sequence

from tailwatch.agents.host.writer import LogWriter
from tailwatch.pipeline.sequencing.commands import Command
from tailwatch.pipeline.sequencing.resubmission import Resubmission, Resubmitter


async def decide_replays(writer: LogWriter, commands: Sequence[Command | Resubmission]) -> list[Command]:
    """In as many batches as they need. Returns the other commands."""
    node = writer.node
    replays = [each for each in commands if isinstance(each, Resubmission)]
    while replays:
        async with writer.drafting() as draft:
            replays = replays[
                Resubmitter(draft, node.replica, node.settings.for_sequencer()).decide(replays) :
            ]
    return [each for each in commands if not isinstance(each, Resubmission)]
