"""Stored lists of a pattern's attempts, oldest first.

A short list is stored as one value. A long one has a key for each attempt, so that adding and removing stay
cheap, and its own key holds the count.
"""

from bisect import insort
from collections.abc import Iterable

from tailwatch.pipeline.basics.ordering import prefix_end
from tailwatch.pipeline.basics.state import Space, walk

_SHORT = 32


def age_of(attempt: bytes) -> bytes:
    """An attempt's key ends with the global_seq of its first event."""
    return attempt[-8:]


def listed(space: Space, name: bytes) -> Iterable[bytes] | None:
    """Return a list's attempts, or None. The caller may add and remove attempts while it iterates."""
    held = space.get(name)
    if type(held) is int:
        return (attempt for _, attempt in walk(space, name + b"\0", prefix_end(name), first_page=8))
    return held and list(held)


def add(space: Space, name: bytes, attempt: bytes) -> None:
    held = space.get(name) or []
    if type(held) is int:
        space.put(name + age_of(attempt), attempt)
        space.put(name, held + 1)
        return
    insort(held, attempt, key=age_of)
    if len(held) > _SHORT:
        for each in held:
            space.put(name + age_of(each), each)
    space.put(name, held if len(held) <= _SHORT else len(held))


def remove(space: Space, name: bytes, attempt: bytes) -> None:
    held = space.get(name)
    if type(held) is int:
        space.delete(name + age_of(attempt))
        held -= 1
    else:
        held.remove(attempt)
    if held:
        space.put(name, held)
    else:
        space.delete(name)
