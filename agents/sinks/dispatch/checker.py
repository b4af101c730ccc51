"""Check messages against their principal's present grants, just before they are sent."""

from msgspec import Raw
from msgspec.structs import replace

from tailwatch.agents.sinks.context import SinkShard
from tailwatch.agents.sinks.text.wording import without_content
from tailwatch.pipeline.access.grants import EVERYTHING, Grants
from tailwatch.pipeline.subscriptions.recheck import is_visible, rewritten
from tailwatch.tables.shards.sink_ledger import Outgoing


class Checker:
    """Applies one set of grants to messages that may have been made under wider ones."""

    def __init__(self, runner: SinkShard, grants: Grants | None) -> None:
        """With no grants it allows everything, which suits only messages that are checked again later."""
        self._runner, self._grants = runner, grants or EVERYTHING
        self.digest = self._grants.digest()

    def covers(self, digest: bytes) -> bool:
        """Whether all that was made under the grants with this digest is still allowed."""
        return self._runner.store.wider_grants(digest, self._grants) is None

    def shows(self, outgoing: Outgoing) -> bool:
        """Whether the principal may see its row."""
        made_under = self._runner.store.wider_grants(outgoing.grants, self._grants)
        return is_visible(outgoing.shown, made_under, self._grants, self._runner.insights)

    def allowed(self, outgoing: Outgoing) -> Outgoing | None:
        """The part that may be sent. A `leave` or a notice is always sent, if need be without content."""
        outgoing = self._runner.forgetter.blanked(outgoing)
        if self.covers(outgoing.grants):
            return outgoing
        if self.shows(outgoing):
            return self.without_causes(outgoing)
        return without_content(outgoing) if outgoing.kind in ("leave", "notice") else None

    def without_causes(self, outgoing: Outgoing) -> Outgoing:
        """Drop the event ids: a row can stay visible while an event that caused it does not."""
        if self.covers(outgoing.grants):
            return outgoing
        delivery = Raw(rewritten(bytes(outgoing.delivery), outgoing.kind, self._grants))
        alert = outgoing.alert and replace(outgoing.alert, event_ids=[])
        return replace(outgoing, delivery=delivery, alert=alert, causes=())
