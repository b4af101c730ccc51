"""Keep the indexes of events up to date as the log grows and is trimmed. `place_index.py` has their layout.

Trimming decodes no batch. The index by resource has a key for every event, and is dropped a generation at a
time. Whatever else must go together with an event is written down when the event is stored, as an *ending*:
the resource's listing in a place that it left, or the event's keys in the index by id.
"""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from tailwatch.pipeline.access.places import place_key
from tailwatch.pipeline.basics.ordering import int_key
from tailwatch.pipeline.log.entries import KESSEL
from tailwatch.pipeline.log.identity import id_hash
from tailwatch.pipeline.sequencing.sequencer import Accepted
from tailwatch.tables.log.generations import META, Generations
from tailwatch.tables.log.place_index import (
    CREATION,
    OF_NAMES,
    OF_RESOURCES,
    PlaceIndex,
    directory_key,
    listing,
)
from tailwatch.tables.storage.database import Database, Writes

HISTORY = ("events_by_resource", "events_by_resource_2")
NAMES, DIRECTORY = "session_events_by_id", "places"

# In `meta`: _ENDINGS, the global_seq of the last, a number -> some endings of one batch
_ENDINGS = b"e"
_ENDINGS_A_STEP = 128
_Ending = tuple[int, bytes, bytes, bytes]
"""An event's global_seq, the kind of index, the subject and the place."""
_decode_endings = msgspec.msgpack.Decoder(list[_Ending]).decode


class EventIndexes:
    """The index of events by resource, the index by event id, and their directory."""

    def __init__(self, database: Database) -> None:
        self._meta, names, directory = database[META], database[NAMES], database[DIRECTORY]
        self.history = Generations(database, HISTORY)
        self.by_resource = PlaceIndex(self.history.tables_after, directory, OF_RESOURCES)
        self.by_name = PlaceIndex(lambda _: [names], directory, OF_NAMES)
        self._trimmed_to = _ENDINGS
        """Where the next scan of endings starts, so that it need not pass the deleted ones."""

    def writes(self, events: Iterable[Accepted], is_past: bool = False) -> dict[str, Writes]:
        """The writes that index a batch's events.

        Events are past if the stored resources already reflect them. Each resource is then listed where it
        lives, and is missing only from the places that it has left.
        """
        history, names, directory, endings = [], [], [], list[_Ending]()
        for each in events:
            event, key, place = each.event, each.key, each.place
            before, now, global_seq = event.previous, event.resource, event.global_seq
            history.append((key + place + int_key(global_seq), CREATION if before is None else b""))
            if before is None or before.workspace_id != now.workspace_id or before.type != now.type:
                if not is_past:
                    directory += listing(key, place)
                if before is not None:
                    endings.append(
                        (global_seq, OF_RESOURCES, key, place_key(before.workspace_id, before.type))
                    )
            if event.operation == "deleted":
                endings.append((global_seq, OF_RESOURCES, key, place))
            if now.origin is not KESSEL and not event.seeded:
                name = id_hash(event.id)
                names.append((name + place + int_key(global_seq), b""))
                directory.append((directory_key(OF_NAMES, name, place), b""))
                endings.append((global_seq, OF_NAMES, name, place))
        for _, kind, key, place in endings if is_past else ():
            directory += listing(key, place) if kind == OF_RESOURCES else ()
        return {self.history.newer: history, NAMES: names, DIRECTORY: directory, META: _stored(endings)}

    def removals(self, floor: int) -> tuple[dict[str, list[tuple[bytes, bytes | None]]], bool]:
        """The writes that carry out a few of the endings up to the floor, and whether those are the last.

        A subject stays listed in a place while it has later events there. So the history must not expire
        until the last of them is carried out.
        """
        writes, count = defaultdict[str, list[tuple[bytes, bytes | None]]](list), 0
        for key, stored in self._meta.scan(self._trimmed_to, _ENDINGS + int_key(floor + 1)):
            if count >= _ENDINGS_A_STEP:
                return writes, False
            if not count:
                self._trimmed_to = key
            endings = _decode_endings(stored)
            count += len(endings)
            writes[META].append((key, None))
            for global_seq, kind, subject, place in endings:
                if kind == OF_NAMES:
                    writes[NAMES].append((subject + place + int_key(global_seq), None))
                    if not self.by_name.has_any_after(subject, place, global_seq):
                        writes[DIRECTORY].append((directory_key(kind, subject, place), None))
                elif not self.by_resource.has_any_after(subject, place, global_seq):
                    writes[DIRECTORY] += listing(subject, place, None)
        return writes, True


def _stored(endings: list[_Ending]) -> Writes:
    groups = (endings[at : at + _ENDINGS_A_STEP] for at in range(0, len(endings), _ENDINGS_A_STEP))
    return [
        (_ENDINGS + int_key(group[-1][0]) + int_key(number), msgspec.msgpack.encode(group))
        for number, group in enumerate(groups)
    ]
