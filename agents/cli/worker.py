"""`tailwatch worker`."""

from pathlib import Path

from agents.cli.mending import run_mending
from agents.cli.options import refusal
from agents.cli.service import failures_logged, load_and_start_logging
from agents.config.subscriptions import configured_definitions


def run_worker(path: Path) -> None:
    settings = load_and_start_logging(path)
    kafka = settings.kafka
    if kafka is None:
        raise refusal(f'{path}: a worker needs a [kafka] table, with brokers = ["host:port"]')
    configured = configured_definitions(settings)

    async def work() -> None:
        from agents.worker.worker import Worker

        await Worker(settings, kafka, configured).run(path)

    with failures_logged(settings):
        run_mending(work, settings, refills=True)
