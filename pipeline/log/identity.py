"""The hash by which an event's id is remembered, so that a repeat of the event can be dropped."""

from hashlib import blake2b

from tailwatch.pipeline.basics.ordering import text_key
from tailwatch.pipeline.log.entries import KESSEL, Origin

ID_HASH_BYTES = 16

_KESSEL_HASHER, _SESSION_HASHER, _SOURCE_HASHER = (
    blake2b(digest_size=ID_HASH_BYTES, person=kind) for kind in (b"", b"session", b"source")
)


def id_hash(event_id: str, session_id: str | None = None, origin: Origin = KESSEL) -> bytes:
    """Hash an event id. Kessel, each agent session and each declared source has its own scope of ids."""
    if session_id is not None:
        hasher = _SESSION_HASHER.copy()
        hasher.update(text_key(session_id))
    elif origin is KESSEL:
        hasher = _KESSEL_HASHER.copy()
    else:
        hasher = _SOURCE_HASHER.copy()
        hasher.update(text_key(str(origin)))
    hasher.update(event_id.encode())
    return hasher.digest()
