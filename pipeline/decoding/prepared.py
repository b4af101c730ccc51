"""Records on which all the work has been done that needs none of the sequencer's state.

Any worker can prepare a record (`sequencing/preparing.py`). The sequencer then only has to drop it as a
duplicate, or to merge it with the stored state and number it.
"""

from typing import Any, ClassVar

from msgspec import Struct

from tailwatch.pipeline.decoding.records import Headers
from tailwatch.pipeline.log.entries import Operation


class Prepared(Struct, array_like=True, gc=False):
    """A valid record, without its bytes. It is never rejected, and a draft never changes it."""

    topic: str | None
    partition: int | None
    offset: int | None
    timestamp: int | None
    time: int
    event_id: str
    operation: Operation

    value: ClassVar[None] = None
    key: ClassVar[None] = None
    headers: ClassVar[Headers] = ()

    @property
    def stated_time(self) -> int | None:
        """The time that the record's value gave."""
        return self.time


class PreparedChange(Prepared, tag=1, gc=False):
    """A creation or an update of a Kessel resource. A field that is None keeps its stored value."""

    event_type: str
    id_hash: bytes
    resource_key: bytes
    place: bytes
    """The place of the reported workspace and type."""
    resource_id: str
    resource_type: str
    workspace_id: str | None
    org_id: str | None
    created_at: int | None
    updated_at: int | None
    reporter: bytes | None
    """This and the next two are valid JSON on one line, as a stored `Resource` has them."""
    labels: bytes | None
    data: bytes | None
    clears_workspace: bool


class PreparedState(Prepared, tag=2, gc=False):
    """The whole new state of a declared source's resource, or its deletion."""

    resource: Any
    """A `Resource`. It is JSON only while it travels to another worker."""
    seeded: bool
    is_dated: bool
    """Whether the value gave the time. If not, `time` is the record's timestamp."""

    @property
    def stated_time(self) -> int | None:
        return self.time if self.is_dated else None
