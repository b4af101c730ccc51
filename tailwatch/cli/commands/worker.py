"""`tailwatch worker`."""

from pathlib import Path

from tailwatch.cli.support.mending import run_mending
from tailwatch.cli.support.options import refusal
from tailwatch.cli.support.service import failures_logged, load_and_start_logging
from tailwatch.config.subscriptions import configured_definitions


def run_worker(path: Path) -> None:
    settings = load_and_start_logging(path)
    kafka = settings.kafka
    if kafka is None:
        raise refusal(f'{path}: a worker needs a [kafka] table, with brokers = ["host:port"]')
    for name, source in settings.topic_sources.items():
        if source.topic is None:
            raise refusal(
                f"{path}: sources.{name} needs a topic, since a worker reads its records from Kafka"
            )
    configured = configured_definitions(settings)

    async def work() -> None:
        from tailwatch.agents.worker.worker import Worker
        from tailwatch.api.server import Server

        worker = Worker(settings, kafka, configured)
        await worker.run(Server(worker), path)

    with failures_logged(settings):
        run_mending(work, settings, refills=True)
