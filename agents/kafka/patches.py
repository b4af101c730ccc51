"""Patch two bugs of aiokafka 0.14, for every client in the process, including Faust's."""

from typing import Any

from aiokafka.conn import OAuthAuthenticator
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import AuthenticationFailedError
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord

_oauth_step = OAuthAuthenticator.step


def patch_aiokafka() -> None:
    PartitionRecords._contains_abort_marker = _contains_abort_marker
    OAuthAuthenticator.step = _checked_oauth_step


def _contains_abort_marker(_: PartitionRecords, batch: Any) -> bool:
    """Compaction removes an old transaction's marker, but keeps the empty batch if it is its producer's last.

    aiokafka raises on such a batch, so that nothing after it can be read. Its transaction is long gone.
    """
    marker = next(batch, None)
    return marker is not None and bool(ControlRecord.parse(marker.key) == ABORT_MARKER)


async def _checked_oauth_step(authenticator: OAuthAuthenticator, answer: bytes | None) -> Any:
    """A broker accepts a token with an empty answer (RFC 7628). aiokafka takes any answer for a success."""
    if answer:
        raise AuthenticationFailedError(f"Kafka refused the token: {answer.decode(errors='replace')}")
    return await _oauth_step(authenticator, answer)
