"""The resources that a subscription's lookups can find.

A subscription keeps its own index, of only what its principal may see. So a hidden resource is the same as a
missing one, and costs nothing. The index is filled from a snapshot, and then follows the log, so it always
shows the resources as they stand at the subscription's own position.

A resource that passes a lookup's filter is a *candidate*. It is stored under a *name*, which is made of the
lookup's number and the values on the resource's side of each `=`. A row computes the same name from its own
side, so finding its partner takes one read. The keys are:

    _MATCHES, name               -> the key and the captured values of the candidate with the smallest id
    _RESERVES, name, resource    -> the captured values of another candidate, in case the match goes
"""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

from msgspec.structs import astuple

from tailwatch.pipeline.basics.ordering import order_key, prefix_end, version_key
from tailwatch.pipeline.basics.state import Space
from tailwatch.pipeline.basics.values import Value, Version, identical, size_of, to_json
from tailwatch.pipeline.language.expressions.typed import Evaluate
from tailwatch.pipeline.language.programs.program import Lookup
from tailwatch.pipeline.log.entries import Event, Resource
from tailwatch.pipeline.log.joined import Captured, JoinedEvent

# The operator that shares the space uses no upper-case letter.
_MATCHES, _RESERVES = b"M", b"C"
_LONGEST_NAME = 64


class Lookups:
    """The candidates of all of one subscription's lookups."""

    def __init__(self, lookups: Sequence[Lookup], space: Space) -> None:
        self._lookups = [(bytes([number]), lookup) for number, lookup in enumerate(lookups)]
        self._space = space

    def change(self, old: Resource | None, new: Resource | None) -> list[bytes]:
        """Take in a change of one resource, and return the names whose match has changed.

        Each side is None unless it is live and visible. Taking in the same change again does nothing.
        """
        changed = []
        for number, lookup in self._lookups:
            before = after = None
            accepts = lookup.accepts
            if old is not None and (accepts is None or accepts(old) is True):
                before = _name(number, lookup.of_resource, old)
            if new is not None and (accepts is None or accepts(new) is True):
                after = _name(number, lookup.of_resource, new)
            if before is after is None:
                continue
            if old is not None and before and before != after and self._remove(before, old.key()):
                changed.append(before)
            if (
                new is not None
                and after
                and self._put(after, new.key(), [get(new) for get in lookup.captures])
            ):
                changed.append(after)
        return changed

    def join(self, row: Any, partners: list[Any]) -> list[bytes]:
        """Append the row's partners to a list that is part of the row, and return the names that it read."""
        names = []
        for number, lookup in self._lookups:
            match = None
            if name := _name(number, lookup.of_row, row):
                names.append(name)
                match = self._space.get(_MATCHES + name)
            partners.append(match and match[1])
        return names

    def joined(self, event: Event) -> JoinedEvent:
        joined = JoinedEvent(*astuple(event))
        self.join(joined, joined.partners)
        return joined

    def _put(self, name: bytes, key: bytes, captured: Captured) -> bool:
        """Store a candidate, and return whether the match has changed."""
        space, match = self._space, self._space.get(_MATCHES + name)
        if match is not None and key > match[0]:
            self._replace(_RESERVES + name + key, captured)
            return False
        if match is not None and key < match[0]:
            self._replace(_RESERVES + name + match[0], match[1])
        elif match is not None and identical(match[1], captured):
            return False
        if match is not None:
            space.remove(_MATCHES + name, size_of(match))
        space.add(_MATCHES + name, [key, captured], size_of([key, captured]))
        return True

    def _remove(self, name: bytes, key: bytes) -> bool:
        """Delete a candidate, and return whether it was the match. The next one then takes over."""
        match, reserves = self._space.get(_MATCHES + name), _RESERVES + name
        if match is None or key != match[0]:
            self._replace(reserves + key, None)
            return False
        self._space.remove(_MATCHES + name, size_of(match))
        # Starting after the old match skips the deleted keys that the store has not yet compacted.
        for reserve, captured in self._space.scan(reserves + key, prefix_end(reserves), 1):
            self._replace(reserve, None)
            self._put(name, reserve[len(reserves) :], captured)
        return True

    def _replace(self, key: bytes, captured: Captured | None) -> None:
        if (stored := self._space.get(key)) is not None:
            if identical(stored, captured):
                return
            self._space.remove(key, size_of(stored))
        if captured is not None:
            self._space.add(key, captured, size_of(captured))


def _name(number: bytes, sides: Sequence[Evaluate], row: Any) -> bytes | None:
    """Return None if a value is null, which equals nothing. No name is a prefix of another."""
    name = number
    for get in sides:
        if (value := get(row)) is None:
            return None
        name += order_key(value) if type(value) is str else _equality_key(value)
    # No value's key begins with the byte 1.
    return name if len(name) <= _LONGEST_NAME else number + b"\x01" + blake2b(name, digest_size=24).digest()


def _equality_key(value: Value) -> bytes:
    """Two values have the same key exactly if they are equal under `=`."""
    if type(value) is Version:
        return b"\x07" + version_key(value)
    if type(value) is list:
        return b"\x08" + b"".join(_equality_key(to_json(item)) for item in value) + b"\0"
    if type(value) is dict:
        return (
            b"\x09" + b"".join(order_key(name) + _equality_key(value[name]) for name in sorted(value)) + b"\0"
        )
    return order_key(value)
