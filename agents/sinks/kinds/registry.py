"""Make the sinks that a configuration declares. Each kind's library is imported only if it is used."""

from tailwatch.agents.sinks.base import Sink
from tailwatch.agents.sinks.kinds.file import FileSink
from tailwatch.agents.sinks.kinds.insight import InsightSink
from tailwatch.config import sinks as declared
from tailwatch.config.settings import Settings


def make_sinks(settings: Settings) -> dict[str, Sink]:
    return {name: _make(name, sink, settings) for name, sink in settings.delivery_sinks.items()}


def _make(name: str, sink: declared.SinkSettings, settings: Settings) -> Sink:
    source = f"/tailwatch/{settings.kafka.prefix}" if settings.kafka else "/tailwatch"
    match sink:
        case declared.FileSinkSettings():
            return FileSink(sink)
        case declared.InsightSinkSettings():
            return InsightSink(name, sink)
        case declared.WebhookSinkSettings():
            from tailwatch.agents.sinks.kinds.webhook import WebhookSink

            return WebhookSink(sink, source)
        case declared.AlertmanagerSinkSettings():
            from tailwatch.agents.sinks.kinds.alertmanager import AlertmanagerSink

            return AlertmanagerSink(sink)
        case declared.AppriseSinkSettings():
            from tailwatch.agents.sinks.kinds.notification import AppriseSink

            return AppriseSink(sink)
    from tailwatch.agents.sinks.kinds.kafka import KafkaSink

    assert settings.kafka is not None and isinstance(sink, declared.KafkaSinkSettings)
    return KafkaSink(settings.kafka, sink, source)
