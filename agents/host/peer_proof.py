"""How a worker shows another that it belongs to the same log, when it has no caller's token to pass on.

The proof is an HMAC of the time, under the log's key.
"""

import hmac
from collections.abc import Mapping

from tailwatch.pipeline.basics.times import MINUTE
from tailwatch.runtime.clock import wall_clock

_HEADER = "Tailwatch-Peer"
_PERIOD = 5 * MINUTE


def proof_header(key: bytes) -> dict[str, str]:
    return {_HEADER: _proof(key, 0)}


def has_proof(key: bytes, headers: Mapping[str, str]) -> bool:
    """A worker that has no key yet accepts nobody."""
    given = headers.get(_HEADER, "").encode(errors="replace")
    return bool(key) and any(hmac.compare_digest(given, _proof(key, shift).encode()) for shift in (-1, 0, 1))


def _proof(key: bytes, shift: int) -> str:
    return hmac.digest(key, b"peer report %d" % (wall_clock() // _PERIOD + shift), "sha256").hex()
