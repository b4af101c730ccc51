"""What the HTTP API needs of a host."""

import asyncio
from abc import ABC, abstractmethod

from agents.audit.trail import AuditTrail
from agents.host.node import Node
from pipeline.commands import Command
from pipeline.entries import Answer
from pipeline.errors import TailwatchError

COMMAND_SECONDS = 30


class Host(ABC):
    node: Node
    audit: AuditTrail

    @abstractmethod
    def unready(self) -> str | None:
        """Why it cannot serve, if it cannot."""

    @abstractmethod
    async def catch_up(self) -> None:
        """Wait until the replica has all that is in the log now."""

    @abstractmethod
    async def submit(self, command: Command) -> None:
        """Hand a command to the sequencer."""

    def owner_of(self, shard: int) -> str | None:
        """The URL of the other worker that runs a shard."""
        return None

    @property
    def may_store_secrets(self) -> bool:
        return True

    async def execute(self, command: Command) -> Answer:
        answered = self.node.awaited[command.id] = asyncio.get_running_loop().create_future()
        try:
            async with asyncio.timeout(COMMAND_SECONDS):
                await self.submit(command)
                answer: Answer = await answered
        except TimeoutError:
            raise TailwatchError(
                "unavailable", "the sequencer did not answer; the change may yet be made"
            ) from None
        finally:
            del self.node.awaited[command.id]
        if answer.code:
            raise TailwatchError(answer.code, answer.message)
        return answer
