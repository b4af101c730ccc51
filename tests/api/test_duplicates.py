"""Event ids are remembered for as long as the settings say, whatever is left of the log."""

import shutil
import time
from contextlib import ExitStack

import pytest

from tailwatch.tables.log.event_ids import BLOCKS
from tests.api.conftest import site_maker
from tests.support.processes import tailwatch
from tests.support.records import change

STATE = 'from resources | where resource.id = "r" | project resource.data.n as n'
EVENTS = 'from events | where resource.id = "r" | project eventId'


def lose_the_disk(site):
    """A worker then fills it from Kafka, which has dropped the log too. `serve` gets its backup."""
    assert site.services[0].stop() == 0
    if site.command == "serve":
        assert run(site, "backup").returncode == 0
    shutil.rmtree(site.folder / "var-0")
    if site.command == "serve":
        assert run(site, "restore").returncode == 0
    else:
        log = f"{site.prefix}.log"
        site.topics.delete_records(log, site.topics.read(log)[-1].offset)
    site.start(1)


def run(site, command):
    return tailwatch(command, "--config", site.config, site.folder / "backup.tar", TAILWATCH_DATA_DIR="var-0")


def test_ids_outlive_the_log_and_the_disk(make_site):
    site = make_site(more='[retention]\nlog = "2s"\nduplicates = "1h"').start(1)
    records = [change("r", {"n": number}) for number in range(50)]
    site.send(*records)
    if site.command == "serve":  # a worker trims nothing in its first minute
        site.until(lambda: not site.api("ops").query(EVENTS)["rows"])
        time.sleep(0.5)  # for the entries to be removed too

    site.send(*records[:-1])
    assert site.api("ops").query(STATE)["rows"] == [{"n": 49}]

    site.configure()  # so that what comes next stays in the log for long enough to be seen
    lose_the_disk(site)
    site.send(*records[:-1])
    assert site.api("ops").query(STATE)["rows"] == [{"n": 49}]


@pytest.mark.kafka
def test_expired_ids_leave_the_changelog(request, tmp_path):
    with ExitStack() as stack:
        site = site_maker(request, "worker", tmp_path, stack)(more='[retention]\nduplicates = "1s"').start(1)
        site.send(change("r"))

        def blocks():
            records = site.topics.read(f"{site.prefix}.resources-changelog")
            return {each.key: each.value for each in records if each.key.startswith(b"k" + BLOCKS)}

        written = blocks()
        assert written and all(written.values())
        site.send()  # since Kafka keeps the last batch
        lose_the_disk(site)
        site.until(lambda: not any(map(blocks().get, written)))
