"""Parse and format times and durations. Both are whole milliseconds."""

import re
from datetime import UTC, datetime, timedelta

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}

EARLIEST = -62_135_596_800_000  # 0001-01-01T00:00:00Z, which is also Go's zero time
LATEST = 253_402_300_799_999  # 9999-12-31T23:59:59.999Z

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_RFC_3339 = re.compile(
    r"\d{4}-\d\d-\d\d[Tt](?:[01]\d|2[0-3]):\d\d:\d\d(?:\.\d+)?(?:[Zz]|[+-]\d\d:[0-5]\d)", re.ASCII
).fullmatch
_MILLISECONDS: dict[str, int] = {
    f"{n:0{digits}}": n * 10 ** (3 - digits) for digits in (1, 2, 3) for n in range(10**digits)
}
"""By the first three digits of a fraction. A lookup is quicker than `int`."""
_SECONDS: dict[str, int] = {}
"""A cache of parsed times, to the second. Neighbouring records usually share a second."""
_DURATION = re.compile(r"(\d{1,30})(ms|s|m|h|d)", re.ASCII).fullmatch


def parse_time(text: str) -> int | None:
    """Parse an RFC 3339 time, truncated to milliseconds. Return None if it is invalid."""
    second, fraction = _SECONDS.get(text[:20]), text[20:-1]
    if second is not None and text[-1] == "Z" and fraction.isdigit() and fraction.isascii():
        return second + _MILLISECONDS[fraction[:3]]
    time = _parse_time(text)
    if time is not None and text[19] == "." and text[-1] == "Z":
        if len(_SECONDS) > 4096:
            _SECONDS.clear()
        _SECONDS[text[:20]] = time - _MILLISECONDS[fraction[:3]]
    return time


def _parse_time(text: str) -> int | None:
    if not _RFC_3339(text):
        return None
    try:
        since = datetime.fromisoformat(text) - _EPOCH
    except ValueError:
        leap_second = text[17:19] == "60"  # which datetime cannot hold
        plainer = f"{text[:17]}59{text[19:]}" if leap_second else text.upper()
        return None if plainer == text else _parse_time(plainer)
    time = since.days * DAY + since.seconds * SECOND + since.microseconds // 1000
    return time if EARLIEST <= time <= LATEST else None


def from_datetime(moment: datetime) -> int:
    return (moment - _EPOCH) // _MILLISECOND


def format_time(time: int) -> str:
    return (_EPOCH + time * _MILLISECOND).isoformat(timespec="milliseconds")[:-6] + "Z"


def parse_duration(text: str) -> int | None:
    match = _DURATION(text)
    return int(match[1]) * UNITS[match[2]] if match else None


def format_duration(duration: int) -> str:
    """Write a duration in the largest unit that divides it."""
    if duration == 0:
        return "0s"
    return next(f"{duration // size}{unit}" for unit, size in UNITS.items() if duration % size == 0)


def believable(time: int | None, wall: int) -> bool:
    """Whether a record's time may move the clock. One far-future time must not make all later events late."""
    return time is not None and time <= wall + MINUTE
