"""Which number of shards a worker runs with, and when it asks for another."""

import pytest

from tailwatch.agents.worker.shards.resharding.layouts import Layouts
from tailwatch.agents.worker.topic_checks import too_small
from tailwatch.agents.worker.topics import Topics
from tailwatch.config.settings import Settings
from tailwatch.runtime.backoff import StartAgainError
from tailwatch.tables.shards.layout import Layout


@pytest.fixture
def worker(tmp_path):
    """Each call is a start on the same data_dir."""

    def start(shards):
        settings = Settings.model_validate(
            {"data_dir": tmp_path, "shards": shards, "kafka": {"brokers": ["k:1"]}}
        )
        return Layouts(settings, settings.kafka)

    return start


def learn(layouts, layout):
    layouts.learn(layout)
    layouts._follow()


def obstacle(layouts, *others):
    return layouts._disagreement([(each, "host") for each in (layouts.client_id, *others)])


def test_a_new_setting_waits_for_the_other_workers(worker):
    learn(old := worker(4), Layout(1, 4))

    new = worker(8)

    assert new.settings.shards == 4 and new.may_run
    assert "the worker at host has shards = 4" in obstacle(new, old.client_id)
    assert obstacle(new, new.client_id) is None


def test_a_worker_that_was_left_out_follows_the_change_and_does_not_undo_it(worker):
    learn(worker(4), Layout(1, 4))
    with pytest.raises(StartAgainError, match="the data has 8 shards"):
        learn(worker(4), Layout(4, 8))

    left_out = worker(4)
    learn(left_out, Layout(1, 4))  # an old note changes nothing

    assert left_out.settings.shards == 8
    assert "set shards = 8" in obstacle(left_out)
    assert obstacle(left_out, "tailwatch.shards-4") is None  # another worker asks to go back


@pytest.mark.parametrize("foreign", [Layout(7, 8), Layout(4, 8), Layout(7, 4), Layout(8, 4, moving_to=2)])
def test_shard_0_prevails_over_the_layout_of_other_topics(worker, foreign):
    (layouts := worker(4)).learn(foreign)

    layouts.learn(corrected := layouts.correction(Layout(4, 4)))

    assert layouts.known == corrected and layouts.may_run
    assert layouts.correction(corrected) is None
    assert layouts.correction(Layout(corrected.version + 1, 4, moving_to=8)) is None


def test_no_shard_runs_during_a_move(worker):
    learn(layouts := worker(4), Layout(2, 4, moving_to=8))

    assert not layouts.may_run


def test_fewer_shards_need_more_room_in_each_partition():
    table = {"shards": 2, "retention": {"deliveries_bytes": "8GiB"}, "kafka": {"brokers": ["k:1"]}}
    topics = Topics(Settings.model_validate(table))
    (spec,) = (each for each in topics.specs if each.name == topics.deliveries)

    assert too_small(spec, {"retention.bytes": str(2**30)}) == {"retention.bytes": str(2**32)}
    assert (
        too_small(spec, {"retention.bytes": "-1"}) == too_small(spec, {"retention.bytes": str(2**33)}) == {}
    )
