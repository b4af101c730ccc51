"""Check stored deliveries once more as they go out, so that a backlog cannot outlast a revocation."""

from hashlib import blake2b

import msgspec

from pipeline.access import Grants
from pipeline.deliveries import Delivery, Shown, decode_delivery

_VIEW_KINDS = ("enter", "update", "leave")


class Recheck:
    """One reader's view of one subscription, under the principal's grants as they are now."""

    def __init__(self, grants: Grants, joined_late: bool = False) -> None:
        self.grants, self._joined_late = grants, joined_late
        self._unseen: dict[bytes, str] = {}
        """The keys of a view whose latest row was withheld, each with the kind that was withheld first."""

    @property
    def remembers(self) -> bool:
        """Whether what was withheld so far bears on what follows."""
        return bool(self._unseen)

    def passed(
        self, kind: str, delivery: bytes, shown: Shown | None, made_under: Grants | None
    ) -> bytes | None:
        """What may be sent of a delivery, if anything. `made_under` is None if these grants cover those."""
        if kind == "notice":
            return delivery if made_under is None else self._without_hidden_seq(decode_delivery(delivery))
        allowed = made_under is None or self._allows(shown, made_under)
        # A reader that joined late may never have had the row that it now loses.
        in_doubt = self._joined_late and kind == "leave" and not (allowed and self._sees(shown or ()))
        if kind not in _VIEW_KINDS or (allowed and not self._unseen and not in_doubt):
            return delivery if allowed else None
        decoded = decode_delivery(delivery)
        key = msgspec.json.encode(decoded.key)
        if kind != "leave" and not allowed:
            self._unseen.setdefault(key, kind)
            return None
        unseen = self._unseen.pop(key, None)
        if kind != "leave":
            return delivery
        # A leave repeats the last row, so it may say only as much as this reader was told.
        if unseen == "enter":
            return None
        if unseen == "update" or in_doubt:
            decoded.row = None
        return self._without_hidden_seq(decoded)

    def _without_hidden_seq(self, delivery: Delivery) -> bytes:
        if not self.grants.everything:
            delivery.global_seq = None
        return msgspec.json.encode(delivery)

    def _allows(self, shown: Shown | None, made_under: Grants) -> bool:
        """What was made for a principal who saw everything carries globalSeq, which counts hidden events."""
        if shown is None or made_under.everything:
            return False
        return self._sees(shown)

    def _sees(self, shown: Shown) -> bool:
        return all(self.grants.allow(workspace, kind) for workspace, kind in shown)


def withheld_notice(last_withheld: bytes) -> bytes:
    """Stands in for a stretch of withheld deliveries, under the seq of the last of them."""
    last = decode_delivery(last_withheld)
    identity = blake2b(last.delivery_id.encode(), digest_size=16, person=b"withheld").hexdigest()
    message = "the principal's grants have shrunk, so deliveries up to this seq were withheld"
    notice = Delivery(identity, last.seq, None, last.phase, "notice", code="withheld", message=message)
    notice.subscription = last.subscription
    return msgspec.json.encode(notice)
