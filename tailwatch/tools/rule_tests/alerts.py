"""Word a test's deliveries as a sink would get them."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from tailwatch.agents.sinks.text.preview import preview
from tailwatch.pipeline.log.alerts import Alert
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.output.deliveries import VIEW_KINDS
from tailwatch.tools.rule_tests.timed import Timed


def worded(definition: Definition, made: Iterable[Timed]) -> Iterator[Timed]:
    """Give each of a subscription's deliveries its alert, which keeps the labels that it fired with."""
    firing: dict[str, Alert] = {}
    for each in made:
        if each.delivery.subscription != definition.name:
            continue
        alert = preview(definition, each.delivery)
        if each.delivery.kind in VIEW_KINDS:
            first = firing.setdefault(alert.key, alert)
            alert = replace(alert, severity=first.severity, labels=first.labels)
            if each.delivery.kind == "leave":
                del firing[alert.key]
        yield each._replace(alert=alert)
