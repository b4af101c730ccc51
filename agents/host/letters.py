"""Read dead letters, wherever a host keeps them."""

import asyncio
from collections.abc import AsyncGenerator
from itertools import islice
from typing import Protocol

from tailwatch.pipeline.decoding.records import PlainRecord
from tailwatch.tables.log.dead_letters import Letter, LetterTable

_AT_ONCE = 8


class Letters(Protocol):
    """A host's store of dead letters."""

    def starting_at(self, first: int) -> AsyncGenerator[Letter, None]:
        """Yield the letters in the order of their ids, up to the last that exists now."""

    async def original(self, letter: Letter) -> PlainRecord | None:
        """The whole record of a letter that was cut short, if its source still has it."""


class LocalLetters:
    """The embedded host's dead letters, which are in its replica."""

    def __init__(self, table: LetterTable) -> None:
        self._table = table

    async def starting_at(self, first: int) -> AsyncGenerator[Letter, None]:
        while some := list(islice(self._table.starting_at(first), _AT_ONCE)):
            for letter in some:
                yield letter
            first = some[-1].id + 1
            await asyncio.sleep(0)

    async def original(self, letter: Letter) -> PlainRecord | None:
        return None
