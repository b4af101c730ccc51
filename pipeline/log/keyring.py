"""The secret keys for cursors, keyed hashes and stored secret parameters."""

import base64
import hmac
from collections.abc import Sequence
from hashlib import sha256, sha512

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.log.entries import Definition, JsonObject
from tailwatch.pipeline.log.restores import Restore

VERSION = 1
_HEADER = 5
_PADDING = 64


class Keyring:
    """Encrypts with its first key and decrypts with any, so that keys can be rotated.

    AES-SIV needs no nonce, so every worker makes the same token from the same input.
    """

    def __init__(self, keys: Sequence[tuple[str, bytes]], restores: Sequence[Restore] = ()) -> None:
        self.restores = restores
        """The store's restores, oldest first. Cursors are sealed with the salt of the latest."""
        self._ciphers = {
            _header(name): AESSIV(hmac.digest(secret, b"seal", sha512)) for name, secret in reversed(keys)
        }
        name, secret = keys[0]
        self._current = _header(name)
        self.hash_key = hmac.digest(secret, b"hash", sha256)

    def seal(self, plain: bytes, context: bytes) -> str:
        """Encrypt to a token. The token does not contain the context, but opens only with the same one."""
        sealed = self._ciphers[self._current].encrypt(plain, [self._current, context])
        return base64.urlsafe_b64encode(self._current + sealed).decode()

    def open(self, token: str, context: bytes) -> bytes | None:
        raw = _decode(token)
        cipher = self._ciphers.get(raw[:_HEADER])
        try:
            return cipher.decrypt(raw[_HEADER:], [raw[:_HEADER], context]) if cipher else None
        except (InvalidTag, ValueError):
            return None

    def seal_secrets(self, secrets: JsonObject, key: str) -> str:
        plain = msgspec.json.encode(secrets, order="deterministic")
        return self.seal(plain + b" " * (-len(plain) % _PADDING), b"secrets " + key.encode())

    def open_secrets(self, definition: Definition) -> JsonObject:
        plain = self.open(definition.sealed or "", b"secrets " + definition.key.encode())
        if plain is None:
            raise TailwatchError(
                "invalid_parameter", "its secret parameters were sealed with a key that is gone"
            )
        secrets: JsonObject = msgspec.json.decode(plain)
        return secrets


def version_of(token: str) -> int:
    return next(iter(_decode(token)), 0)


def _header(name: str) -> bytes:
    return bytes([VERSION]) + sha256(name.encode()).digest()[: _HEADER - 1]


def _decode(token: str) -> bytes:
    """Return b"" unless the token is canonical base64. Python's decoder ignores stray characters."""
    try:
        raw = base64.urlsafe_b64decode(token)
    except ValueError:
        return b""
    return raw if base64.urlsafe_b64encode(raw).decode() == token else b""
