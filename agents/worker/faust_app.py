"""The Faust application: its group says who has each duty and source partition, and its agents do the work.

An event of Faust's costs as much as several of ours, so each event that an agent gets is a whole batch.
"""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, cast

import faust
from faust.app import BootStrategy
from faust.assignor import PartitionAssignor
from faust.auth import Credentials, OAuthCredentials
from faust.types import TP, StreamT

from tailwatch.agents.kafka.clients import REQUEST_SECONDS
from tailwatch.agents.kafka.tokens import token_provider
from tailwatch.agents.worker.assignor import CostAssignor
from tailwatch.agents.worker.duty import Duty, Stream
from tailwatch.agents.worker.reading.plan import ReadingPlan
from tailwatch.agents.worker.reading.reader import Reader
from tailwatch.config.kafka import Kafka

GROUP_PROTOCOL = "faust"
"""The name of Faust's partition assignor."""
_METADATA_MS = 3000


class _ConsumerOnly(BootStrategy):
    """Starts Faust without its producer. Each duty has a transactional one of its own."""

    enable_kafka_producer = False


class _App(faust.App):
    BootStrategy = _ConsumerOnly
    logger = logging.getLogger("faust.app")


def _ignore_cancelled_threads() -> None:
    """Hide the CancelledError of Faust's consumer thread when it is stopped without a broker."""
    report = threading.excepthook

    def report_others(failure: threading.ExceptHookArgs) -> None:
        if failure.exc_type is not asyncio.CancelledError:
            report(failure)

    threading.excepthook = report_others


def make_app(
    kafka: Kafka,
    owners_topic: str,
    duties: Sequence[Duty],
    reader: Reader,
    plan: ReadingPlan,
    url: str,
    client_id: str,
    data_dir: Path,
    on_joined: Callable[[], None],
    on_failure: Callable[[BaseException], None],
) -> faust.App:
    """Make the app with an agent for each duty and the reader. Partition n of `owners_topic` is duties[n]."""
    _ignore_cancelled_threads()
    session = kafka.session_timeout / 1000
    app = _App(
        f"{kafka.prefix}.workers",
        broker=[f"kafka://{address}" for address in kafka.brokers],
        broker_client_id=client_id,
        broker_credentials=_credentials(kafka),
        broker_session_timeout=session,
        broker_heartbeat_interval=session / 10,
        broker_rebalance_timeout=session,
        broker_request_timeout=session + REQUEST_SECONDS,
        # If the group leader's metadata request fails, it assigns no duties until the next one.
        consumer_metadata_max_age_ms=_METADATA_MS,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
        canonical_url=url,
        datadir=data_dir / "faust",  # it stays empty, but Faust makes it, by default in the working directory
    )
    assignor = app.assignor = CostAssignor(app, owners_topic, len(duties), plan)
    plan.ask_for_rebalance = assignor.ask_for_rebalance
    owners = app.topic(owners_topic, value_serializer="raw", acks=False)

    async def revoked(*_: Any, **__: Any) -> None:
        for duty in duties:
            duty.doubt()

    async def assigned(*arguments: Any, **__: Any) -> None:
        _, partitions = arguments
        plan.adopt(assignor.reading(), str(app.conf.canonical_url))
        for number, duty in enumerate(duties):
            duty.assign(TP(owners_topic, number) in partitions)
        on_joined()

    app.on_partitions_revoked.connect(revoked)
    app.on_partitions_assigned.connect(assigned)

    def declare(name: str, run: Callable[[Stream], Awaitable[None]]) -> None:
        async def agent(_: StreamT[bytes]) -> None:
            try:
                await run(app.stream)
            except Exception as error:
                on_failure(error)  # Faust would restart the agent, to fail again without end

        app.agent(owners, name=name)(agent)

    for duty in duties:
        declare(duty.name, duty.run)
    declare("reader", reader.run)
    return app


def owner_url(app: faust.App, owners_topic: str, partition: int) -> str | None:
    """The URL of the worker that has a partition. Faust shares each member's URL in the assignment."""
    owners = cast(PartitionAssignor, app.assignor).external_topics_metadata()
    return next((url for url, topics in owners.items() if partition in topics.get(owners_topic, ())), None)


def member_urls(app: faust.App) -> set[str]:
    return set(cast(PartitionAssignor, app.assignor).external_topics_metadata())


def _credentials(kafka: Kafka) -> Credentials | None:
    context = kafka.tls.context() if kafka.tls else None
    if sasl := kafka.sasl:
        if sasl.password is None:
            return OAuthCredentials(oauth_cb=token_provider(sasl), ssl_context=context)
        password = sasl.password.get_secret_value()
        return faust.SASLCredentials(
            username=sasl.username, password=password, mechanism=sasl.mechanism, ssl_context=context
        )
    return faust.SSLCredentials(context) if context else None
