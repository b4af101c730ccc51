"""A follower that is behind shares the event loop with its worker's shards and source reader."""

import asyncio
from uuid import uuid4

import pytest

from tailwatch.agents.host.node import Node
from tailwatch.agents.kafka.admin import Admin
from tailwatch.agents.worker import follower as module
from tailwatch.agents.worker.sequencing.log_writer import KafkaLogWriter
from tailwatch.agents.worker.topics import Topics
from tailwatch.agents.worker.transactions import fence
from tailwatch.config.settings import Settings
from tailwatch.pipeline.sequencing.sequencer import Draft, SequencerSettings
from tailwatch.runtime.clock import wall_clock
from tests.support.records import change

pytestmark = [pytest.mark.kafka, pytest.mark.anyio]


async def test_other_tasks_run_between_the_batches_of_one_fetch(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_ENTRIES_A_STEP", 1)
    table = {"brokers": [broker.address], "prefix": f"t{uuid4().hex[:12]}"}
    writing, following = (
        Node(Settings.model_validate({"kafka": table, "data_dir": tmp_path / name}), {}, "scratch")
        for name in ("writing", "following")
    )
    kafka, topics, seen = writing.settings.kafka, Topics(writing.settings), []

    async def watch():
        while seen[-1:] != [4]:
            await following.log_grew.wait()
            seen.append(following.replica.head.events)

    async with Admin(kafka) as admin:
        await admin.create_missing(topics.specs)
    async with fence(kafka, "sequencer", {}) as transactions:
        follower = module.Follower(following, kafka, topics)
        await follower.catch_up()
        for name in "abcd":
            draft = Draft(writing.replica, SequencerSettings(), wall_clock())
            draft.add([change(name)])
            await KafkaLogWriter(writing, topics, transactions).commit(draft)
    watching = asyncio.create_task(watch())
    while not watching.done():
        await follower.catch_up()
    await writing.close()
    await following.close()

    assert seen == [1, 2, 3, 4]
