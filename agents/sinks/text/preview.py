"""Word a delivery that goes to no sink, for a rule's test or a diff."""

from msgspec import Raw

from tailwatch.agents.sinks.text.wording import describe
from tailwatch.pipeline.log.alerts import Alert
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.output.deliveries import Delivery
from tailwatch.tables.shards.sink_ledger import Outgoing


def preview(definition: Definition, delivery: Delivery) -> Alert:
    """The alert that a sink without labels of its own would get. Its `since` means nothing."""
    name, principal = definition.name, definition.principal
    outgoing = Outgoing("", name, definition.key, principal, 0, delivery.kind, 0, Raw(), b"", None, ())
    return describe(outgoing, delivery, definition.alert, {})
