"""List dead letters, and resubmit them as they are or corrected."""

import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection
from contextlib import aclosing, asynccontextmanager
from io import BytesIO
from itertools import islice
from uuid import uuid4

from aiohttp import web

from tailwatch.agents.host.letters import Letters
from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import json_response
from tailwatch.api.handling.route import Routes
from tailwatch.files.dump import dump_line
from tailwatch.files.stream import read_stream
from tailwatch.models.records import DeadLetter, DeadLetterPage, Resubmitted
from tailwatch.models.requests import MOST_LETTERS, DeadLetterSearch, ResubmitRequest
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import EARLIEST, LATEST, format_time, parse_time
from tailwatch.pipeline.decoding.records import MAX_RECORD_BYTES, PlainRecord
from tailwatch.pipeline.sequencing.resubmission import Outcome, Resubmission
from tailwatch.tables.log.dead_letters import Letter

_BYTES_AT_ONCE = 4 * 1024 * 1024
_PAGE_SECONDS = 10
routes = Routes()


@routes.add(
    "dead_letters.list", "POST", "/v1/dead-letters/search", takes=DeadLetterSearch, gives=DeadLetterPage
)
async def list_letters(call: Call) -> web.StreamResponse:
    """Give one page of dead letters, oldest first. The principal must see everything."""
    _require_everything(call)
    search = await call.body(DeadLetterSearch)
    passes = _filter(search)
    await call.audit(call.node.replica.head.global_seq)
    page: list[DeadLetter] = []
    following, size, ends = None, 0, time.monotonic() + _PAGE_SECONDS
    async with _reading(call, search.start, search.ids) as (letters, found):
        async for letter in found:
            if passes(letter):
                page.append(await _describe(letters, letter, search.records))
                size += len(page[-1].record or b"")
            if len(page) == search.limit or size > _BYTES_AT_ONCE or time.monotonic() > ends:
                following = letter.id + 1
                break
    call.confirm_access()
    return json_response(DeadLetterPage(page, following))


@routes.add(
    "dead_letters.replay", "POST", "/v1/dead-letters/replay", takes=ResubmitRequest, gives=Resubmitted
)
async def resubmit_letters(call: Call) -> web.StreamResponse:
    """Give dead letters to the sequencer again. The principal must see everything."""
    _require_everything(call)
    request = await call.body(ResubmitRequest)
    await call.audit(call.node.replica.head.global_seq)
    ids, resubmitter = set(request.ids), _Resubmitter(call, request.force)
    async with _reading(call, 0, ids) as (letters, found):
        async for letter in found:
            if letter.id in ids:
                await resubmitter.add(await _record_of(letters, letter), letter.place, letter.id)
    outcomes = {each.letter: each for each in await resubmitter.finish()}
    missing = "there is no such dead letter, or retention has removed it"
    return json_response(
        Resubmitted([outcomes.get(each) or Outcome("gone", missing, letter=each) for each in sorted(ids)])
    )


@routes.add(
    "dead_letters.mended",
    "POST",
    "/v1/dead-letters/mended",
    gives=Resubmitted,
    records="The records of dead letters, corrected",
    parameters=("force",),
)
async def resubmit_mended(call: Call) -> web.StreamResponse:
    """Resubmit corrected records. `force=true` accepts even those that are superseded or too old."""
    _require_everything(call)
    force = call.request.query.get("force", "false")
    if force not in ("true", "false"):
        raise TailwatchError("invalid_parameter", 'force is "true" or "false"')
    body = await call.read(call.node.settings.http.max_events_body)
    records = list(islice(read_stream(BytesIO(body), "body"), MOST_LETTERS + 1))
    if len(records) > MOST_LETTERS:
        raise TailwatchError("resource_limit", f"send at most {MOST_LETTERS:,} records at once")
    await call.audit(call.node.replica.head.global_seq)
    resubmitter = _Resubmitter(call, force == "true")
    for record in records:
        await resubmitter.add(_refuse_stranger(call, record) or record, record.place)
    return json_response(Resubmitted(await resubmitter.finish()))


class _Resubmitter:
    """Hands records to the sequencer a few MiB at a time, and keeps their outcomes in order."""

    def __init__(self, call: Call, force: bool) -> None:
        self._call, self._force = call, force
        self._outcomes: list[Outcome] = []
        self._waiting: list[tuple[Resubmission | Outcome, str, int | None]] = []
        self._bytes = 0

    async def add(self, what: PlainRecord | Outcome, place: str, letter: int | None = None) -> None:
        if isinstance(what, Outcome):
            self._waiting.append((what, place, letter))
        else:
            self._waiting.append((Resubmission(uuid4().hex, what, self._force), place, letter))
            self._bytes += len(what.value or b"")
        if self._bytes > _BYTES_AT_ONCE:
            await self.finish()

    async def finish(self) -> list[Outcome]:
        waiting, self._waiting, self._bytes = self._waiting, [], 0
        self._call.confirm_access()
        commands = [what for what, *_ in waiting if isinstance(what, Resubmission)]
        answers = iter(await self._call.host.execute_all(commands) if commands else ())
        for what, place, letter in waiting:
            outcome = Outcome.of(next(answers)) if isinstance(what, Resubmission) else what
            outcome.place, outcome.letter = place, letter
            self._outcomes.append(outcome)
        return self._outcomes


def _require_everything(call: Call) -> None:
    """An unreadable record has no workspace, so grants cannot decide who may see it."""
    call.require_everything("use dead letters")


@asynccontextmanager
async def _reading(
    call: Call, start: int, ids: Collection[int] | None
) -> AsyncIterator[tuple[Letters, AsyncIterator[Letter]]]:
    """Opens the letters from `start` on. With `ids`, it reads only from the least id to the greatest."""
    letters = call.host.letters()
    last = None if ids is None else max(ids, default=-1)

    async def within() -> AsyncGenerator[Letter, None]:
        async with aclosing(letters.starting_at(max(start, min(ids or [0])))) as stored:
            async for letter in stored:
                if last is not None and letter.id > last:
                    return
                yield letter

    async with aclosing(within()) as found:
        yield letters, found


def _filter(search: DeadLetterSearch) -> Callable[[Letter], bool]:
    since, until = _time("since", search.since, EARLIEST), _time("until", search.until, LATEST)
    ids, cause = set(search.ids or ()), (search.cause or "").casefold()
    return lambda letter: (
        (search.ids is None or letter.id in ids)
        and search.topic in (None, letter.record.topic)
        and search.partition in (None, letter.record.partition)
        and since <= letter.rejected_at < until
        and cause in letter.cause.casefold()
    )


def _time(name: str, text: str | None, default: int) -> int:
    parsed = default if text is None else parse_time(text)
    if parsed is None:
        raise TailwatchError("invalid_parameter", f"{name} is an RFC 3339 time, such as 2026-05-14T15:30:00Z")
    return parsed


async def _describe(letters: Letters, letter: Letter, with_record: bool) -> DeadLetter:
    described = DeadLetter(
        id=letter.id,
        rejected_at=format_time(letter.rejected_at),
        cause=letter.cause,
        place=letter.place,
        size=letter.size,
        truncated=letter.truncated,
        gap=letter.is_gap,
    )
    if with_record and not letter.is_gap:
        whole = await letters.original(letter) if letter.truncated else letter.record
        described.record, described.truncated = _line(whole or letter.record), not whole
    return described


def _line(record: PlainRecord) -> bytes:
    """The record as a line of a dump. An unreadable line may be one already, so it is left as it was."""
    if record.fault and record.value and (record.topic, record.key) == (None, None):
        return b" ".join(record.value.splitlines()) + b"\n"
    return dump_line(record)


async def _record_of(letters: Letters, letter: Letter) -> PlainRecord | Outcome:
    if letter.is_gap:
        return Outcome("gone", "a gap has no record: Kafka removed those before they were read")
    if letter.size > MAX_RECORD_BYTES:
        return Outcome("rejected", letter.cause)
    whole = await letters.original(letter) if letter.truncated else letter.record
    return whole or Outcome("gone", "the letter was cut short, and its source no longer has the record")


def _refuse_stranger(call: Call, record: PlainRecord) -> Outcome | None:
    """Rejects a record whose topic is not a source, since the topic decides what a record may be."""
    if record.fault or call.host.accepts_topic(record.topic):
        return None
    return Outcome(
        "rejected", "its `topic` is not a source; keep the topic, partition and offset as exported"
    )
