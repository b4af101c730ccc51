from collections.abc import Iterator

import pytest

from tests.support.broker import Broker, running_broker


@pytest.fixture(scope="session")
def broker() -> Iterator[Broker]:
    """Shared by the whole run, and perhaps with other runs: give topics and groups unique names."""
    with running_broker() as running:
        yield running
