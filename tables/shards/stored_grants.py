"""The grants that stored deliveries were made under, so that they can be checked again later."""

import msgspec

from tailwatch.pipeline.access.grants import EVERYTHING, Grants
from tailwatch.pipeline.basics.ordering import int_from_key, int_key, prefix_end
from tailwatch.pipeline.basics.times import HOUR
from tailwatch.tables.shards.sink_ledger import Ledger
from tailwatch.tables.state.state_codec import decode_state, encode_state

GRANT_KEYS = _GRANTS, _USED = b"g", b"G"
# In the state, each by digest: the grants, and when they were last used.
_PRECISION = HOUR
"""A use is stored only if it is this much later than the last stored one."""
_MOST_COMPARED = 1000


class StoredGrants:
    """Grants by their digests, each with the time of its last use, so that unused ones can go."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._wider: dict[tuple[bytes, bytes], Grants | None] = {}
        self._used_at: dict[bytes, int] = {}
        """A cache of the times of use, since this worker took the shard over."""

    def note(self, grants: Grants, wall: int) -> bytes:
        """Store the grants if they are new, note their use, and return their digest."""
        digest = grants.digest()
        if digest not in self._used_at and self._ledger.read(_GRANTS + digest) is None:
            self._ledger.write(_GRANTS + digest, encode_state(msgspec.json.encode(grants)))
        if wall >= self._used_at.get(digest, 0) + _PRECISION:
            self.renew(digest, wall)
        return digest

    def renew(self, digest: bytes, wall: int) -> None:
        self._used_at[digest] = wall
        self._ledger.write(_USED + digest, int_key(wall))

    def get(self, digest: bytes) -> Grants | None:
        stored = self._ledger.read(_GRANTS + digest)
        return None if stored is None else msgspec.json.decode(decode_state(stored), type=Grants)

    def wider(self, digest: bytes, present: Grants) -> Grants | None:
        """The grants with this digest, unless the present ones cover them. Unknown ones cover everything."""
        pair = digest, present.digest()
        if digest == pair[1]:
            return None
        if pair not in self._wider:
            if len(self._wider) >= _MOST_COMPARED:
                self._wider.clear()
            former = self.get(digest) or EVERYTHING
            self._wider[pair] = None if present.covers(former) else former
        return self._wider[pair]

    def digest_after(self, digest: bytes) -> bytes | None:
        found = next(self._ledger.scan(_GRANTS + digest + b"\0", prefix_end(_GRANTS)), None)
        return found and found[0][1:]

    def is_unused_since(self, digest: bytes, time: int, wall: int) -> bool:
        """Format 1 did not note when grants were used, so those count as used now."""
        if (stored := self._ledger.read(_USED + digest)) is None:
            self.renew(digest, wall)
            return False
        return int_from_key(stored) + _PRECISION <= time

    def remove(self, digest: bytes) -> None:
        self._used_at.pop(digest, None)
        self._ledger.write(_GRANTS + digest, None)
        self._ledger.write(_USED + digest, None)
