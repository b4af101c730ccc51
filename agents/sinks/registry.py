"""Make the sinks that a configuration declares. Each kind's library is imported only if it is used."""

from agents.config import sinks as declared
from agents.config.settings import Settings
from agents.sinks.base import Sink
from agents.sinks.file import FileSink
from agents.sinks.insight import InsightSink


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
            from agents.sinks.webhook import WebhookSink

            return WebhookSink(sink, source)
        case declared.AlertmanagerSinkSettings():
            from agents.sinks.alertmanager import AlertmanagerSink

            return AlertmanagerSink(sink)
        case declared.AppriseSinkSettings():
            from agents.sinks.notification import AppriseSink

            return AppriseSink(sink)
    from agents.sinks.kafka import KafkaSink

    assert settings.kafka is not None and isinstance(sink, declared.KafkaSinkSettings)
    return KafkaSink(settings.kafka, sink, source)
