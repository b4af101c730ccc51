"""Give a dead letter to the sequencer again, without making a second event or undoing a newer one."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Literal, Protocol

import msgspec
from msgspec import Struct

from tailwatch.pipeline.basics.times import format_time
from tailwatch.pipeline.decoding.kessel import record_timestamp
from tailwatch.pipeline.decoding.records import PlainRecord, Report, UnreadableError
from tailwatch.pipeline.log.entries import Answer, Event
from tailwatch.pipeline.log.reading import Log, clock_after
from tailwatch.pipeline.sequencing.sequencer import Draft, Inventory, SequencerSettings

Verdict = Literal["event", "duplicate", "skipped", "rejected", "superseded", "too_old", "gone"]


class Resubmission(Struct, tag="replay"):
    """A command to sequence a record again. With `force`, it is accepted even if it may be outdated."""

    id: str
    record: PlainRecord
    force: bool = False


class Outcome(Struct, rename="camel", omit_defaults=True):
    """What became of a resubmitted record. It travels as JSON in the message of an `Answer`."""

    outcome: Verdict
    detail: str | None = None
    event_id: str | None = None
    letter: int | None = None
    place: str | None = None

    @classmethod
    def of(cls, answer: Answer) -> "Outcome":
        return msgspec.json.decode(answer.message, type=cls)


class History(Inventory, Log, Protocol):
    """A log together with the state that it has led to."""


class Resubmitter:
    """Decides the resubmissions of one draft. A record that is rejected again makes no new dead letter."""

    def __init__(self, draft: Draft, log: History, settings: SequencerSettings) -> None:
        self._draft, self._log, self._settings = draft, log, settings
        self._drafted_ids: set[bytes] = set()
        self._drafted: dict[bytes, Event] = {}

    def decide(self, commands: Sequence[Resubmission]) -> int:
        """Return how many of the commands the batch had room for."""
        for taken, command in enumerate(commands):
            outcome = self._outcome(command)
            if outcome is None:
                return taken
            self._draft.answers.append(Answer(command.id, message=msgspec.json.encode(outcome).decode()))
        return len(commands)

    def _outcome(self, command: Resubmission) -> Outcome | None:
        record, draft = command.record, self._draft
        if draft.is_full:
            return None
        try:
            report = self._settings.source_of(record).decode(record)
            if report is None or not report.settle(draft):
                return Outcome("skipped", "it tells of no resource")
        except UnreadableError as error:
            return Outcome("rejected", str(error))
        # A record with no id of its own is known by its content, so that it can be resubmitted only once.
        report.event_id = (
            report.event_id or blake2b(record.value or record.key or b"", digest_size=16).hexdigest()
        )
        identity = self._draft.identify(report, record)
        if identity in self._drafted_ids or self._log.sighting(identity):
            return Outcome("duplicate", "the log has this event already", report.event_id)
        if not command.force and (doubt := self._doubt(record, report)):
            return doubt
        draft.accept(report, record)
        draft.counts.records += 1
        draft.counts.events += 1
        accepted = self._draft.accepted[-1]
        self._drafted_ids.add(identity)
        self._drafted[accepted.key] = accepted.event
        return Outcome("event", event_id=report.event_id)

    def _doubt(self, record: PlainRecord, report: Report) -> Outcome | None:
        log, key = self._log, report.resource.key()
        if report.truncates:
            return Outcome(
                "superseded", "it would also delete the rows that have come since", report.event_id
            )
        latest = self._drafted.get(key) or next(iter(log.events_of(key, log.head.global_seq, 1)), None)
        if latest and latest.time > report.time:
            detail = f"it would overwrite what its resource's event of {format_time(latest.time)} says"
            return Outcome("superseded", detail, report.event_id)
        if (record_timestamp(record) or report.time) < self._remembered_from():
            detail = "the log no longer shows whether it was replayed before, or its resource changed since"
            return Outcome("too_old", detail, report.event_id)
        return None

    def _remembered_from(self) -> int:
        """The time from which the log is complete. An event is stamped no earlier than its record."""
        return clock_after(self._log, self._log.earliest) if self._log.earliest else 0
