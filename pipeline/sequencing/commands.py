"""Requests to change the subscriptions, the insights or the resources. The sequencer decides them in turn."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.log.entries import Answer, Definition, Resource
from tailwatch.pipeline.log.reading import Log
from tailwatch.pipeline.sequencing.insights import InsightCommand, InsightEditor
from tailwatch.pipeline.sequencing.sequencer import Draft


class Put(Struct, tag="put"):
    id: str
    definition: Definition


class Delete(Struct, tag="delete"):
    id: str
    key: str
    message: str = ""
    """If there is one, the subscription is first stopped with it, and so does not run up to its deletion."""


class Halt(Struct, tag="halt"):
    id: str
    key: str
    message: str


class Restart(Struct, tag="restart"):
    id: str
    key: str
    incarnation: str
    """The one that has stopped. If there is a later one, it has already been started again."""


class Pause(Struct, tag="pause"):
    id: str
    key: str
    until: int
    """0 resumes."""


class Seed(Struct, tag="seed"):
    id: str
    resources: list[Resource]


Command = Put | Delete | Halt | Restart | Pause | Seed | InsightCommand


def decide(draft: Draft, commands: Iterable[Command], log: Log, quota: int) -> None:
    """A command's id is random, and so also serves to make a new incarnation."""
    definitions, ledger = dict(log.definitions), InsightEditor(log, draft)
    made = Counter(each.principal for each in definitions.values() if not each.configured)
    for command in commands:
        answer = Answer(command.id)
        if isinstance(command, Seed):
            answer.count = sum(draft.seed(each) for each in command.resources if not log.knows(each.key()))
        elif not isinstance(command, Put | Delete | Halt | Restart | Pause):
            try:
                answer.revision = ledger.decide(command)
            except TailwatchError as error:
                answer.code, answer.message = error.code, error.message
        elif not isinstance(command, Put) and command.key not in definitions:
            answer.code, answer.message = "not_found", "there is no such subscription"
        elif isinstance(command, Delete):
            made[definitions.pop(command.key).principal] -= 1
            if command.message:
                draft.stop(command.key, "operator", command.message)
            draft.unsubscribe(command.key)
        elif isinstance(command, Halt):
            draft.stop(command.key, "operator", command.message)
        elif isinstance(command, Restart):
            if (stopped := definitions[command.key]).incarnation == command.incarnation:
                definitions[command.key] = draft.start_again(stopped, command.id.encode())
        elif isinstance(command, Pause):
            before = definitions[command.key]
            definitions[command.key] = replace(before, paused_until=command.until)
            draft.amend(definitions[command.key], before)
        else:
            wanted = command.definition
            existing = definitions.get(wanted.key)
            if existing is None and made[wanted.principal] >= quota:
                answer.code, answer.message = (
                    "resource_limit",
                    f"a principal may have {quota:,} subscriptions",
                )
            else:
                answer.created = existing is None
                made[wanted.principal] += answer.created
                definitions[wanted.key] = draft.subscribe(wanted, existing, command.id.encode())
        draft.answers.append(answer)
