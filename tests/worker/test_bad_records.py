"""Records that are broken, huge or lost."""

import random

import pytest

from tailwatch.pipeline.decoding.records import MAX_RECORD_BYTES
from tests.monitoring.scraping import scrape
from tests.support.records import change, delete, padded
from tests.worker.deployment import IDS

pytestmark = pytest.mark.kafka


def facts(letter):
    return {name.removeprefix("tailwatch."): value.decode() for name, value in letter.headers}


def test_a_broken_record_is_a_dead_letter_and_the_next_is_processed(deployment):
    broken, too_large = change("broken"), padded("huge", MAX_RECORD_BYTES + 1)
    broken.value = broken.value[:-20]
    deployment.topics.create(deployment.source)
    deployment.send(change("first"), broken, too_large, change("next"))
    deployment.configure(IDS)
    worker = deployment.start()
    worker.until(lambda: len(deployment.rows("ids")) == 2)

    assert deployment.rows("ids") == [{"id": "first"}, {"id": "next"}]
    cut, huge = deployment.dead_letters()
    assert (cut.key, cut.value) == (broken.key, broken.value)
    assert facts(cut)["cause"].startswith("broken JSON")
    assert [facts(cut)[name] for name in ("topic", "partition", "offset")] == [deployment.source, "0", "1"]
    assert facts(cut)["operation"] == "updated"
    assert "8 MiB" in facts(huge)["cause"]
    assert (facts(huge)["offset"], facts(huge)["truncated"]) == ("2", "true")
    assert too_large.value.startswith(huge.value)


def test_records_of_the_largest_legal_size_go_through_and_are_restored(deployment):
    noise = random.Random(1).randbytes(MAX_RECORD_BYTES // 2).hex()
    records = [padded("big", MAX_RECORD_BYTES, noise), padded("big", MAX_RECORD_BYTES, noise[::-1])]
    records.append(padded("other", MAX_RECORD_BYTES))
    records[-1].partition = 2
    deployment.topics.create(deployment.source, partitions=3)
    deployment.send(*records)
    deployment.configure(
        {
            "whole": ("ops", 'from events | where resource.id = "big"'),
            "top": (
                "ops",
                "from events | sort by globalSeq desc | limit 1 | project resource.id, resource.data",
            ),
        }
    )
    worker = deployment.start()
    worker.until(lambda: len(deployment.topics.read(deployment.alert_topic)) == 5)
    assert worker.stop() == 0

    deployment.send(delete("big"))
    worker = deployment.start(data_dir="empty")
    worker.until(lambda: len(deployment.topics.read(deployment.alert_topic)) == 7)
    created, updated, deleted = deployment.rows("whole")
    assert noise.startswith(created["resource"]["data"]["blob"])
    assert len(created["resource"]["data"]["blob"]) > MAX_RECORD_BYTES - 1000
    assert updated["previous"] == created["resource"] != updated["resource"]
    assert deleted["resource"] == updated["resource"]
    assert deployment.dead_letters() == []


def test_an_alert_too_large_for_its_topic_goes_without_its_row(deployment):
    deployment.topics.create(deployment.source)
    deployment.topics.create(deployment.alert_topic, max_message_bytes="100000")
    deployment.send(padded("big", 200_000), *(padded(f"small-{n}", 30_000) for n in range(10)))
    deployment.configure({"whole": ("ops", "from events")})
    worker = deployment.start()
    worker.until(lambda: len(deployment.alerts()) == 11)
    big, *small = deployment.alerts()
    assert (big["seq"], big["truncated"], "row" in big) == (1, True, False)
    assert [each["row"]["resource"]["id"] for each in small] == [f"small-{n}" for n in range(10)]


def test_records_lost_to_retention_are_a_loud_gap(deployment):
    deployment.topics.create(deployment.source)
    deployment.send(change("read"))
    deployment.configure(IDS)
    worker = deployment.start()
    worker.until(lambda: deployment.rows("ids"))
    assert worker.stop() == 0

    deployment.send(change("lost"), change("lost too"), change("kept"))
    deployment.topics.delete_records(deployment.source, before=3)
    worker = deployment.start(TAILWATCH_METRICS_LISTEN="127.0.0.1:0")
    worker.until(lambda: len(deployment.rows("ids")) == 2)
    assert scrape(worker.metrics_url())["tailwatch_source_gaps_total"] == 1
    assert deployment.rows("ids") == [{"id": "read"}, {"id": "kept"}]
    (gap,) = deployment.dead_letters()
    assert facts(gap)["cause"] == "gap: Kafka removed offsets 1 to 2 before they were read"
    assert "ERROR" in worker.log
