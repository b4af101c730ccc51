"""Time zones. They come from the pinned tzdata package and never from the system, so all workers agree."""

from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache

from tailwatch.pipeline.basics.times import DAY, EARLIEST, LATEST

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


@cache
def zone_names() -> frozenset[str]:
    from importlib.resources import files

    return frozenset(files("tzdata").joinpath("zones").read_text().split())


@cache
def zone_named(name: str) -> tzinfo:
    """`name` must be one of `zone_names`."""
    from importlib.resources import files
    from zoneinfo import ZoneInfo

    with files("tzdata").joinpath(f"zoneinfo/{name}").open("rb") as rules:
        return ZoneInfo.from_file(rules, name)


def local_time(time: int, zone: tzinfo) -> int:
    """Return what the zone's clocks show at an instant, as milliseconds since they showed 1970."""
    return time + _offset(_as_datetime(time).astimezone(zone))


def start_of_day(day: int, zone: tzinfo) -> int:
    """Return the first instant of a local day. Day 0 is 1 January 1970."""
    return day * DAY - _offset(_as_datetime(day * DAY).replace(tzinfo=zone))


def _as_datetime(time: int) -> datetime:
    """A time near either end of datetime's range is moved inwards, where the zone has the same offset."""
    return _EPOCH + min(max(time, EARLIEST + 2 * DAY), LATEST - 2 * DAY) * _MILLISECOND


def _offset(moment: datetime) -> int:
    return (moment.utcoffset() or timedelta()) // _MILLISECOND
