import pytest

from tests.properties.on_disk import DiskHost

pytest.register_assert_rewrite("tests.properties.reader")


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "tailwatch.tables.log.replica._SNAPSHOT_PAGE", 2
    )  # so that a handful of resources takes several
    host = DiskHost(tmp_path)
    yield host
    host.close()
