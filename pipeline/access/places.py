"""A place is a workspace together with a resource type. It alone decides who may see an event.

Indexes store a place as a short hash, so that a search can go straight to what a principal's grants allow.
"""

from collections.abc import Collection
from functools import lru_cache
from hashlib import blake2b

WORKSPACE_BYTES, PLACE_BYTES = 8, 12


@lru_cache(16_384)
def place_key(workspace: str | None, resource_type: str | None) -> bytes:
    """Hash the workspace, then the type. Hashes can collide, so a reader still checks what it finds."""
    return _code(workspace, WORKSPACE_BYTES) + _code(resource_type, PLACE_BYTES - WORKSPACE_BYTES)


@lru_cache(16_384)
def workspace_key(workspace: str) -> bytes:
    return _code(workspace, WORKSPACE_BYTES)


def is_among(place: bytes, prefixes: Collection[bytes]) -> bool:
    return b"" in prefixes or place[:WORKSPACE_BYTES] in prefixes or place in prefixes


def _code(name: str | None, size: int) -> bytes:
    return bytes(size) if name is None else blake2b(name.encode(), digest_size=size).digest()
