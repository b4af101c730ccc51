"""Make the sinks that a configuration declares."""

from agents.config.settings import Settings
from agents.config.sinks import FileSinkSettings, InsightSinkSettings, SinkSettings
from agents.sinks.base import Sink
from agents.sinks.file import FileSink
from agents.sinks.insight import InsightSink


def make_sinks(settings: Settings) -> dict[str, Sink]:
    return {name: _make(name, sink, settings) for name, sink in settings.delivery_sinks.items()}


def _make(name: str, sink: SinkSettings, settings: Settings) -> Sink:
    if isinstance(sink, FileSinkSettings):
        return FileSink(sink.path, sink.late)
    if isinstance(sink, InsightSinkSettings):
        return InsightSink(name, sink)
    from agents.sinks.kafka import KafkaSink

    assert settings.kafka is not None
    return KafkaSink(settings.kafka, sink)
