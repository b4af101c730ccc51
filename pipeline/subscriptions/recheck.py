"""Check stored deliveries again as they are sent, so that a backlog cannot outlast a revocation.

A row that the grants no longer allow is withheld. For events, that is enough. But the reader of a view keeps
a copy of it, which must end up correct. So that reader waits until the view has caught up with the new
grants, and then reads the backlog as one *stretch*. The last delivery of each key in the stretch is true
under the new grants, whichever grants it was made under, so it is always sent. At the stretch's end the copy
is exact again.
"""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import msgspec
from msgspec import Raw, Struct

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.basics.ordering import order_key
from tailwatch.pipeline.insights.forgetting import find_revision
from tailwatch.pipeline.log.joined import NO_PARTNER
from tailwatch.pipeline.log.revisions import Insights
from tailwatch.pipeline.output.deliveries import (
    VIEW_KINDS,
    Shown,
    decode_delivery,
    global_seq_of_revision,
    has_stopped,
)


class _Keyed(Struct, gc=False):
    key: Any = None
    code: str | None = None


_decode_keyed = msgspec.json.Decoder(_Keyed).decode


def row_identity(key: Any) -> bytes:
    """Encode the key of a view's row, so that 1 and 1.0 are the same key."""
    return b"".join(map(order_key, key if isinstance(key, list) else [key]))


def is_visible(shown: Shown | None, made_under: Grants | None, grants: Grants, insights: Insights) -> bool:
    """Whether these grants allow a delivery's row.

    `made_under` is the grants under which the delivery was made, or None if the present ones cover those.
    """
    if shown is None:
        return made_under is None
    if made_under is not None and made_under.everything:
        return False  # its row may hold globalSeq, which counts hidden events
    for source in shown:
        if (global_seq := global_seq_of_revision(source)) is None:
            if source[0] != NO_PARTNER and not grants.allow(*source):
                return False
        elif made_under is not None:
            revision = find_revision(insights, global_seq)
            needs = (revision.needs, revision.superseded_needs or revision.needs) if revision else ()
            if not (needs and all(map(grants.covers, needs))):
                return False
    return True


class Stretch:
    """Decides which deliveries of a view or ranking one reader gets, from seq `start` to seq `end`."""

    def __init__(self, start: int, end: int) -> None:
        self.start, self.end = start, end
        self._last: dict[bytes, int] = {}
        self._withheld: dict[bytes, str] = {}
        """The keys whose latest row the reader lacks, each with the kind that was withheld first."""

    def look_ahead(self, first_seq: int, kinds: Sequence[str], deliveries: Sequence[Raw]) -> None:
        """Note the last delivery of each key. The caller shows it the whole stretch before sending any."""
        for seq, kind, delivery in zip(range(first_seq, self.end + 1), kinds, deliveries, strict=False):
            read = _decode_keyed(delivery)
            if kind != "notice":
                self._last[row_identity(read.key)] = seq
            elif read.code == "gap" or has_stopped(read.code):
                # The view has stopped or started again, so its earlier rows may not be true any more.
                self._last.clear()

    def sent_as(self, seq: int, kind: str, delivery: bytes, is_allowed: bool) -> tuple[str | None, bool]:
        """Return the kind to send a delivery as (None withholds it), and whether the reader lacks the
        previous row.
        """
        identity = row_identity(_decode_keyed(delivery).key)
        if kind != "leave" and not is_allowed and self._last.get(identity) != seq:
            self._withheld.setdefault(identity, kind)
            return None, True
        withheld = self._withheld.pop(identity, None)
        if withheld == "enter" and kind in VIEW_KINDS:
            return None if kind == "leave" else "enter", True
        return kind, withheld is not None


def rewritten(delivery: bytes, kind: str, grants: Grants, keeps_row: bool = True) -> bytes:
    """Change a delivery's kind, and remove its globalSeq unless these grants allow everything."""
    decoded = decode_delivery(delivery)
    decoded.kind = kind  # type: ignore[assignment]
    if not keeps_row:
        decoded.row = None
    if not grants.everything:
        decoded.global_seq = None
    return msgspec.json.encode(decoded)


def withheld_notice(last_withheld: bytes) -> bytes:
    """Make the notice that replaces a series of withheld deliveries. It takes the seq of the last."""
    notice = decode_delivery(last_withheld)
    notice.delivery_id = blake2b(notice.delivery_id.encode(), digest_size=16, person=b"withheld").hexdigest()
    notice.kind, notice.code, notice.partial = "notice", "withheld", False
    notice.global_seq = notice.row = notice.rows = notice.key = None
    notice.message = "the principal's grants have shrunk, so deliveries up to this seq were withheld"
    return msgspec.json.encode(notice)
