import os
import signal
from contextlib import ExitStack, closing

import pytest

from tests.slow import is_slow
from tests.support.broker import Broker
from tests.support.receivers import HttpReceiver
from tests.support.shared_broker import BrokerLender, borrow_broker

# Each takes most of a minute or more. Started last, one would keep the run waiting while other workers idle.
_SLOWEST = (
    "tests/deploy/test_locked_down_kafka.py",
    "tests/security/test_noninterference.py",
    "tests/worker/test_crashes.py",
    "tests/worker/test_startup.py",
    "tests/faults/test_short_run.py",
    "tests/isolation/test_crash_loop.py",
    "tests/sinks/test_reconciling.py",
    "tests/resharding/test_hosts.py",
    "tests/benchmarks/test_benchmark.py",
    "tests/sinks/truth/test_stories.py",
)


_LENDER = pytest.StashKey[str]()


def pytest_addoption(parser):
    parser.addoption(
        "--all", action="store_true", help="also run the slow tests, as CI does; see tests/slow.py"
    )


def pytest_configure(config):
    # A run in the background of a shell ignores Ctrl-C, and so would the programs that tests send it to.
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    # The tests start hundreds of servers, and without cached bytecode each would compile the whole source.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if hasattr(config, "workerinput"):
        config.stash[_LENDER] = config.workerinput["lender"]
    else:
        lender = BrokerLender()
        config.add_cleanup(lender.close)
        config.stash[_LENDER] = lender.address


def pytest_configure_node(node):
    node.workerinput["lender"] = node.config.stash[_LENDER]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Leave out the slow tests, unless `--all` is given or the command names the tests to run."""
    if not config.getoption("all") and config.args_source != pytest.Config.ArgsSource.ARGS:
        config.hook.pytest_deselected(items=[item for item in items if is_slow(item)])
        items[:] = [item for item in items if not is_slow(item)]
    # The slowest files go first, then those that wait on Kafka, and the quick ones fill the gaps.
    on_kafka = {item.path for item in items if item.get_closest_marker("kafka")}

    def rank(item):
        name = item.nodeid.partition("::")[0]
        return _SLOWEST.index(name) if name in _SLOWEST else len(_SLOWEST) + (item.path not in on_kafka)

    items.sort(key=rank)


@pytest.fixture(scope="session")
def broker(pytestconfig) -> Broker:
    """Shared by the whole run, and perhaps with other runs: give topics and groups unique names."""
    return borrow_broker(pytestconfig.stash[_LENDER])


@pytest.fixture
def own():
    """Closes what it is given when the test ends."""
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture
def receiver(own):
    return own(HttpReceiver().start())
