"""The connection from the sequencer to a reader: a WebSocket on the API's port, and its messages.

The records on it have passed no grant, so no token opens it, and it is encrypted whether or not the port has
TLS.

1. The sequencer shows the proof by which workers know each other. Without it a request costs only a refusal.
2. Each side sends a random number. Both derive this connection's keys from those and the log's key.
3. Each later message is sealed with AES-GCM, with its ordinal as the nonce. So nothing that was overheard can
   be read, changed or played again, and a reader does no work until a message has opened.

The sequencer then sends a `Request`, and the reader answers `Ready`. From there on the sequencer sends
`Progress` and the reader sends `Records`, until the connection closes or the reader sends a `Failure`.
"""

import asyncio
import hmac
import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from itertools import count
from typing import TypeVar

import aiohttp
import msgspec
from aiohttp import web
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from msgspec import Struct

from tailwatch.agents.host.peer_proof import proof_header
from tailwatch.config.settings import Settings

PATH = "/peer/records"
OPENING_SECONDS = 5
_PING_SECONDS = 30
_CLOSING_SECONDS = 0.1
_RANDOM_BYTES, _NONCE_BYTES = 16, 12
_LARGEST_REQUEST, _LARGEST_ANSWER = 1024 * 1024, 64 * 1024 * 1024


class _Message(Struct, tag=True, array_like=True):
    pass


class Request(_Message):
    """Asks a reader for some partitions. Later messages name each by its index in this list."""

    decoding: str
    """The sequencer's `decoding_of`."""
    partitions: list[tuple[str, int]]
    fetch_bytes: int
    ahead_bytes: int
    """How far the reader may run ahead in each partition."""


class Ready(_Message):
    """The reader has connected to Kafka."""


class Progress(_Message):
    """How far the sequencer is in each partition. The first of these says where the reader starts."""

    taken_to: list[int]
    ends: list[int]
    """The offsets that the sequencer knows to exist, and waits for."""


class Piece(Struct, array_like=True):
    """The prepared records of one partition, from the offset `start` to before `position`."""

    index: int
    start: int
    position: int
    records: bytes


class Records(_Message):
    """The next pieces of some partitions."""

    pieces: list[Piece]


class Failure(_Message):
    """Why the reader cannot go on."""

    cause: str


class LinkError(ConnectionError):
    """The other side failed. The message continues the words "the reader at URL"."""


_Expected = TypeVar("_Expected", bound=_Message)
_decode = msgspec.msgpack.Decoder(Request | Ready | Progress | Records | Failure).decode
Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


class Link:
    """One end of a connection whose keys have been agreed. Only one task may send on it."""

    def __init__(self, socket: Socket, sending_key: bytes, receiving_key: bytes) -> None:
        self._socket = socket
        self._sealer, self._opener = AESGCM(sending_key), AESGCM(receiving_key)
        self._sent, self._received = count(), count()

    async def send(self, message: _Message) -> None:
        nonce = next(self._sent).to_bytes(_NONCE_BYTES)
        await self._socket.send_bytes(self._sealer.encrypt(nonce, msgspec.msgpack.encode(message), None))

    async def receive(self, kind: type[_Expected]) -> _Expected:
        sealed, nonce = await _next_bytes(self._socket), next(self._received).to_bytes(_NONCE_BYTES)
        try:
            message = _decode(self._opener.decrypt(nonce, sealed, None))
        except (InvalidTag, msgspec.DecodeError):
            raise LinkError("sent a message that cannot be read") from None
        if isinstance(message, kind):
            return message
        raise LinkError(message.cause if isinstance(message, Failure) else "sent an unexpected message")


def decoding_of(settings: Settings) -> str:
    """Everything that decides how a record is decoded. A reader must have the same as the sequencer."""
    kafka = settings.kafka
    assert kafka is not None
    declared = {
        name: source.model_dump(mode="json", exclude={"registry", "registry_ca_file"})
        for name, source in settings.topic_sources.items()
    }
    workspace = kafka.session_workspace or settings.session_workspace
    facts = [
        version("tailwatch"),
        sorted(kafka.source_topics),
        sorted(kafka.session_topics),
        workspace,
        declared,
    ]
    return msgspec.json.encode(facts, order="deterministic").decode()


@asynccontextmanager
async def connect(url: str, key: bytes, tls: ssl.SSLContext | bool) -> AsyncIterator[Link]:
    """Open the sequencer's end."""
    async with aiohttp.ClientSession(headers=proof_header(key)) as session:
        try:
            async with asyncio.timeout(OPENING_SECONDS):
                socket = await session.ws_connect(url + PATH, ssl=tls, max_msg_size=_LARGEST_ANSWER)
        except aiohttp.WSServerHandshakeError as error:
            raise LinkError(f"answers with the status {error.status}") from None
        except aiohttp.ClientError as error:
            raise LinkError(f"cannot be reached ({type(error).__name__})") from None
        try:
            yield await _agree_keys(socket, key, b"sequencer", b"reader")
        finally:
            with suppress(TimeoutError):
                await asyncio.wait_for(socket.close(), _CLOSING_SECONDS)


async def accept(request: web.Request) -> web.WebSocketResponse:
    """Upgrade a request whose proof the server has checked."""
    socket = web.WebSocketResponse(heartbeat=_PING_SECONDS, compress=False, max_msg_size=_LARGEST_REQUEST)
    await socket.prepare(request)
    return socket


async def answer(socket: web.WebSocketResponse, key: bytes) -> Link:
    """Open the reader's end."""
    return await _agree_keys(socket, key, b"reader", b"sequencer")


async def _agree_keys(socket: Socket, key: bytes, role: bytes, other_role: bytes) -> Link:
    async with asyncio.timeout(OPENING_SECONDS):
        await socket.send_bytes(ours := os.urandom(_RANDOM_BYTES))
        theirs = await _next_bytes(socket)
    if len(theirs) != _RANDOM_BYTES:
        raise LinkError("sent an unexpected message")
    return Link(
        socket,
        hmac.digest(key, b"link from " + role + ours + theirs, "sha256"),
        hmac.digest(key, b"link from " + other_role + theirs + ours, "sha256"),
    )


async def _next_bytes(socket: Socket) -> bytes:
    message = await socket.receive()
    if message.type is not aiohttp.WSMsgType.BINARY:
        raise LinkError("has closed the connection")
    data: bytes = message.data
    return data
