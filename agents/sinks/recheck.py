"""Check what has been kept for a sink against its principal's grants as they are now."""

from msgspec import Raw
from msgspec.structs import replace

from agents.sinks.wording import without_content
from pipeline.access import EVERYTHING, Grants
from pipeline.recheck import Recheck
from tables.shard_store import ShardStore
from tables.sink_ledger import Outgoing


def still_allowed(store: ShardStore, outgoing: Outgoing, grants: Grants) -> Outgoing | None:
    if outgoing.grants == grants.digest():
        return outgoing
    former = store.grants(outgoing.grants) or EVERYTHING
    if grants.covers(former):
        return outgoing
    if outgoing.kind == "leave":
        return without_content(outgoing)
    passed = Recheck(grants).passed(outgoing.kind, bytes(outgoing.delivery), outgoing.shown, former)
    if passed is None:
        return None
    return replace(
        outgoing, delivery=Raw(passed), alert=outgoing.alert and replace(outgoing.alert, event_ids=[])
    )
