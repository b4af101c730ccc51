"""Correct a sink when the ledger cannot know all that it was told, such as after a restore."""

from collections.abc import Sequence

from tailwatch.pipeline.shards.member import Member
from tailwatch.tables.shards.sink_ledger import Ledger, Reason

LOST_HISTORY: dict[Reason, str] = {
    "restored": "the store was restored",
    "unsure": "retention removed deliveries that were being sent at a crash",
}


def note_lost_history(ledger: Ledger, member: Member, sinks: Sequence[str], reason: Reason) -> None:
    """Have each firing alert sent again, and then a notice that names them all."""
    ledger.request(member.definition, sinks, reason)
    if member.running and member.running.is_view and not member.running.program.sort_key:
        ledger.owe_restore_notice(member.definition, sinks)
