"""`tailwatch worker`."""

from pathlib import Path

from agents.cli.options import refusal
from agents.cli.service import run_until_stopped, start_logging
from agents.config.settings import Settings
from agents.config.subscriptions import configured_definitions


def run_worker(path: Path) -> None:
    start_logging()
    settings = Settings.load(path)
    kafka = settings.kafka
    if kafka is None:
        raise refusal(f'{path}: a worker needs a [kafka] table, with brokers = ["host:port"]')
    configured = configured_definitions(settings)

    async def work() -> None:
        from agents.worker.worker import Worker

        await Worker(settings, kafka, configured).run(path)

    run_until_stopped(work)
