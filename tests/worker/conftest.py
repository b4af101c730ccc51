from contextlib import closing

import pytest

from tests.support.topics import Topics
from tests.worker.deployment import Deployment


@pytest.fixture
def deployment(broker, tmp_path):
    with closing(Topics(broker.address)) as topics, closing(Deployment(tmp_path, topics)) as deployment:
        yield deployment
