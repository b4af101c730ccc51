"""Turn a stream of bytes, gzipped or not, into text with plain newlines."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from typing import IO, Any

from tailwatch.pipeline.basics.errors import TailwatchError

CHUNK_BYTES = 64 * 1024
"""Larger chunks are slower, since the allocator maps fresh memory for each."""
_GZIP = b"\x1f"
_OTHER_ARCHIVES = re.compile(
    rb"(?P<zip>PK\x03\x04)|(?P<zstd>\(\xb5/\xfd)|(?P<bzip2>BZh\d)|(?P<xz>\xfd7zXZ)"
    rb"|(?P<tar>(?s:.){257}ustar(?:\0|  \0))"
)


class DamagedError(Exception):
    """The rest of the stream cannot be read. The message is the cause."""


class Text:
    """The text of a stream, in chunks as they arrive. Reading it may raise DamagedError.

    A character that is invalid in the stream's encoding is kept as a surrogate. Encoding a record with the
    handler `errors` turns that back into invalid bytes, so that only this record is rejected.
    """

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self.name = name
        self.errors = "surrogateescape"
        self.chunks = self._read(stream)

    def _read(self, stream: Any) -> Iterator[str]:
        stream = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
        try:
            if stream.peek(1).startswith(_GZIP):
                stream = gzip.GzipFile(fileobj=stream)
            if other := _OTHER_ARCHIVES.match(stream.peek(512)):
                message = f"{self.name} is packed with {other.lastgroup}, not gzip; unpack it first"
                raise TailwatchError("invalid_parameter", message)
            chunk = stream.read(4)
            encoding = json.detect_encoding(chunk)
            if not encoding.startswith("utf-8"):
                self.errors = "surrogatepass"
            decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(self.errors), True)
            while chunk:
                yield decoder.decode(chunk)
                chunk = stream.read1(CHUNK_BYTES)
        except EOFError:
            raise DamagedError("the gzip data is cut short; the rest is missing") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise DamagedError(f"the gzip data is corrupt ({error}); the rest cannot be read") from None
        except UnicodeDecodeError as error:
            raise DamagedError(f"the text is not valid {error.encoding}; the rest cannot be read") from None
        yield "\n"  # the last line may lack one
