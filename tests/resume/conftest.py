import json
from contextlib import closing

import pytest

from tests.api.conftest import HOSTS, mine  # noqa: F401
from tests.cli.conftest import examples, run  # noqa: F401
from tests.support.site import KafkaSite, Site
from tests.support.topics import Topics

_ROOTS = '[resume]\ncodex = "codex"\n'


class _SessionSite(KafkaSite):
    """One worker, with a topic of agent-session events."""

    def send(self, *records):
        if not records:
            return super().send()
        self.topics.send(f"{self.prefix}-sessions", records)
        last = {"id": json.loads(records[-1].value)["eventId"]}
        query = "from events | where eventId = $id"
        return self.until(lambda: self.api("ops").query(query, parameters=last)["rows"])

    def _host_settings(self):
        self.topics.create(f"{self.prefix}-sessions")
        return f'{super()._host_settings()}\nsession_topics = ["{self.prefix}-sessions"]'


@pytest.fixture(scope="package", params=HOSTS)
def site(request, tmp_path_factory):
    """It has a root for Codex alone."""
    folder = tmp_path_factory.mktemp("site")
    if request.param == "serve":
        with closing(Site(folder, more=_ROOTS)) as site:
            yield site.start()
        return
    with (
        closing(Topics(request.getfixturevalue("broker").address)) as topics,
        closing(_SessionSite(folder, topics, more=_ROOTS)) as site,
    ):
        yield site.start(1)
