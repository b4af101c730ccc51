"""Commands change subscriptions, insights or resources. The sequencer decides them one at a time.

Each has a random id, and gets an `Answer` with that id in the same batch as its effects.
"""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.log.entries import Answer, Definition, Resource
from tailwatch.pipeline.sequencing.insights import InsightCommand, InsightEditor, Resolve
from tailwatch.pipeline.sequencing.pausing import PauseCommand, with_pauses_changed
from tailwatch.pipeline.sequencing.reconciling import Reconcile, Reconciler, StoredLog
from tailwatch.pipeline.sequencing.sequencer import Draft


class Put(Struct, tag="put"):
    """Make or change a subscription."""

    id: str
    definition: Definition


class Delete(Struct, tag="delete"):
    """Delete a subscription."""

    id: str
    key: str
    message: str = ""
    """If it is set, the subscription is first stopped with it, and does not work off its backlog."""


class Halt(Struct, tag="halt"):
    """Stop a subscription on an operator's order."""

    id: str
    key: str
    message: str


class Restart(Struct, tag="restart"):
    """Start a stopped subscription again."""

    id: str
    key: str
    incarnation: str
    """The incarnation that stopped. If there is a later one, the command does nothing."""


class Seed(Struct, tag="seed"):
    """Add the resources of an export that the log does not know yet."""

    id: str
    resources: list[Resource]


Command = Put | Delete | Halt | Restart | PauseCommand | Seed | Reconcile | InsightCommand | Resolve


def decide(draft: Draft, commands: Iterable[Command], log: StoredLog, quota: int) -> None:
    """Add each command's entries and answer to the draft. A command's id seeds any new incarnation."""
    definitions, editor = dict(log.definitions), InsightEditor(log, draft)
    made = Counter(each.principal for each in definitions.values() if not each.configured)
    for command in commands:
        answer = Answer(command.id)
        if isinstance(command, Seed):
            answer.count = sum(draft.seed(each) for each in command.resources if not log.knows(each.key()))
        elif isinstance(command, Reconcile):
            answer.verdicts = Reconciler(log, command.cutoff).apply(command.claims, draft)
        elif isinstance(command, Resolve):
            answer.count = editor.resolve(command)
        elif not isinstance(command, Put | Delete | Halt | Restart | PauseCommand):
            try:
                answer.revision = editor.decide(command)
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
        elif isinstance(command, PauseCommand):
            before = definitions[command.key]
            try:
                definitions[command.key] = with_pauses_changed(before, command, draft.wall)
                draft.amend(definitions[command.key], before)
            except TailwatchError as error:
                answer.code, answer.message = error.code, error.message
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
