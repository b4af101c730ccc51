"""Put the difference between a reference file and its source's stored resources into the log.

The host reads the file, and calls `step` with one draft after another. Nothing is kept of the progress: after
a crash the file is compared again, and what was already written is no longer a difference.
"""

from bisect import bisect_left, bisect_right
from typing import Any

import msgspec

from tailwatch.pipeline.decoding.records import MAX_RECORD_BYTES, UnreadableError, excerpt
from tailwatch.pipeline.decoding.wrapping import check_nesting
from tailwatch.pipeline.log.entries import Operation, Resource
from tailwatch.pipeline.sequencing.sequencer import STEP_RESOURCES, Draft
from tailwatch.pipeline.sources.declared import Replacement, has_same_state
from tailwatch.pipeline.sources.mapping import Mapping

_decode = msgspec.json.Decoder(Resource).decode


class Reference:
    """The resources that one reading of a file describes, in key order."""

    def __init__(self, mapping: Mapping, objects: Any) -> None:
        """Raise UnreadableError if any object is at fault, since to leave one out would delete it."""
        if not isinstance(objects, list):
            raise UnreadableError("it is not a list of objects; an empty one is written []")
        self.source = mapping.name
        self.resources: dict[bytes, bytes] = {}
        """The JSON of each resource, by key."""
        for number, content in enumerate(objects, 1):
            try:
                self._add(mapping, content)
            except UnreadableError as error:
                raise UnreadableError(f"item {number}: {error}") from None
        self.keys = sorted(self.resources)

    def _add(self, mapping: Mapping, content: Any) -> None:
        if not isinstance(content, dict):
            raise UnreadableError("it is not an object")
        assert mapping.id is not None
        own_id = mapping.id.fill(content)
        resource = mapping.resource(own_id)
        mapping.describe(resource, content)
        resource.data = content
        json, key = msgspec.json.encode(resource), resource.key()
        check_nesting(json)
        if len(json) > MAX_RECORD_BYTES:
            raise UnreadableError(f"it has {len(json):,} bytes; the limit is 8 MiB")
        if key in self.resources:
            raise UnreadableError(f"an earlier item has the id {excerpt(own_id)} too")
        self.resources[key] = json


class ReferenceUpdate:
    """One pass over a reference and the stored resources, in steps of a bounded size."""

    def __init__(self, reference: Reference) -> None:
        self._reference = reference
        self._next: bytes | None = b""

    @property
    def is_done(self) -> bool:
        return self._next is None

    def step(self, draft: Draft) -> None:
        assert self._next is not None
        keys, (stored, stored_end) = self._reference.keys, draft.page_of(self._reference.source, self._next)
        first = bisect_left(keys, self._next)
        following = [
            key
            for key in (stored_end, *keys[first + STEP_RESOURCES : first + STEP_RESOURCES + 1])
            if key is not None
        ]
        end = min(following, default=None)
        wanted = keys[first : len(keys) if end is None else bisect_right(keys, end)]
        for key in sorted({*wanted, *stored}):
            if draft.is_full or (end is not None and key >= end):
                self._next = key
                return
            json, old = self._reference.resources.get(key), stored.get(key)
            new = _decode(json) if json else None
            if not (new and old and has_same_state(old, new)) and (resource := new or old):
                operation: Operation = "updated" if new else "deleted"
                draft.append(Replacement("", None, operation, draft.now, resource))
        self._next = end
