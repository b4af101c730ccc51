"""Check the parameters in a request's query string."""

from collections.abc import Mapping, Sequence

from tailwatch.pipeline.basics.errors import TailwatchError, did_you_mean


def refuse_unknown(given: Mapping[str, str], known: Sequence[str]) -> None:
    """`principal` is left to the front door, which checks it for all routes."""
    for name in given:
        if name not in known and name != "principal":
            message = f"unknown parameter {name[:50]!r}{did_you_mean(name, known)}"
            raise TailwatchError("invalid_parameter", message)


def read_limit(given: Mapping[str, str], default: int, most: int) -> int:
    text = given.get("limit", str(default))
    if not (text.isascii() and text.isdigit() and len(text) < 9 and 0 < int(text) <= most):
        raise TailwatchError("invalid_parameter", f"limit is a whole number from 1 to {most:,}")
    return int(text)
