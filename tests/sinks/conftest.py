from contextlib import ExitStack, closing

import pytest

from tests.api.conftest import make_site, serve  # noqa: F401
from tests.support.receivers import HttpReceiver


@pytest.fixture
def own():
    """Closes what it is given when the test ends."""
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture
def receiver(own):
    return own(HttpReceiver().start())
