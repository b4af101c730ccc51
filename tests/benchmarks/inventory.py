"""Many distinct hosts as small bare records, and views whose answers need the state of all of them."""

from collections.abc import Callable
from heapq import nlargest
from typing import NamedTuple

from msgspec.json import encode

from tailwatch.pipeline.basics.times import DAY, format_time

_START = 20_000 * DAY
_TOP = 10
_DUE = 1000


class View(NamedTuple):
    name: str
    options: tuple[str, ...]
    expected: Callable
    """From the number of resources to rows."""
    answer: Callable
    """From the deliveries to the rows that are compared with those."""


def bare_record(number, operation, time=_START):
    metadata = {"id": _host(number), "resource_type": "host", "workspace_id": f"ws-{number % 1000}"}
    envelope = {
        "id": f"{operation}-{number}",
        "type": f"redhat.inventory.resources.host.{operation}",
        "time": format_time(time),
        "data": {"metadata": metadata, "resource_data": {"score": _score(number)}},
    }
    return encode(envelope) + b"\n"


def write_inventory(path, size):
    """One host a millisecond. Then the leaders are deleted, so a ranking must refill from stored rows."""
    with path.open("wb") as file:
        file.writelines(bare_record(number, "created", _START + number) for number in range(size))
        file.writelines(bare_record(number, "deleted", _START + size) for number in _best(size, _TOP))


def _host(number):
    return f"host-{number}"


def _score(number):
    """Scattered, and never the same for two hosts."""
    return number * 2_654_435_761 % 2**32


def _best(size, count):
    return nlargest(count, range(size), key=_score)


VIEWS = [
    View(
        "ranked view",
        (
            "--query",
            f"from resources | project resource.id as host | sort by resource.data.score desc | limit {_TOP}",
        ),
        lambda size: [[{"host": _host(number)} for number in _best(size, 2 * _TOP)[_TOP:]]],
        lambda deliveries: [each.get("rows") for each in deliveries[-1:]],
    ),
    View(
        "`for` view",
        # Every host waits to the end of the file, and then the first few come due.
        (
            "--query",
            "from resources | for 1d | project resource.id as host",
            "--until",
            format_time(_START + DAY + _DUE - 1),
        ),
        lambda size: [{"host": _host(number)} for number in set(range(_DUE)) - set(_best(size, _TOP))],
        lambda deliveries: [each.get("row") for each in deliveries],
    ),
]
