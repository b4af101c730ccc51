"""List dead letters, and replay them as they are or mended."""

import time
from base64 import b64encode
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection
from contextlib import aclosing, asynccontextmanager
from io import BytesIO
from itertools import islice
from uuid import uuid4

from aiohttp import web

from tailwatch.agents.host.letters import Letters
from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import json_response
from tailwatch.api.handling.route import Route
from tailwatch.files.dump import dump_line
from tailwatch.files.stream import read_stream
from tailwatch.models import recovery as models
from tailwatch.models.subscriptions import Json
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import EARLIEST, LATEST, format_time, parse_time
from tailwatch.pipeline.decoding.records import MAX_RECORD_BYTES, PlainRecord
from tailwatch.pipeline.sequencing.resubmission import Outcome, Resubmission
from tailwatch.tables.log.dead_letters import Letter

_BYTES_AT_ONCE = 4 * 1024 * 1024
_PAGE_SECONDS = 10


async def list_letters(call: Call) -> web.StreamResponse:
    _require_everything(call)
    search = await call.body(models.DeadLetterSearch)
    passes = _filter(search)
    await call.audit(call.node.replica.head.global_seq)
    page: list[Json] = []
    following, size, ends = None, 0, time.monotonic() + _PAGE_SECONDS
    async with _reading(call, search.start, search.ids) as (letters, found):
        async for letter in found:
            if passes(letter):
                page.append(await _describe(letters, letter, search.records))
                size += len(page[-1].get("record", ""))
            if len(page) == search.limit or size > _BYTES_AT_ONCE or time.monotonic() > ends:
                following = letter.id + 1
                break
    call.confirm_access()
    return json_response({"letters": page, "next": following})


async def replay_letters(call: Call) -> web.StreamResponse:
    _require_everything(call)
    request = await call.body(models.ReplayRequest)
    await call.audit(call.node.replica.head.global_seq)
    ids, replaying = set(request.ids), _Replaying(call, request.force)
    async with _reading(call, 0, ids) as (letters, found):
        async for letter in found:
            if letter.id in ids:
                await replaying.add(await _to_replay(letters, letter), letter.place, letter.id)
    outcomes = {each.letter: each for each in await replaying.finish()}
    missing = "there is no such dead letter, or retention has removed it"
    return json_response(
        {"outcomes": [outcomes.get(each) or Outcome("gone", missing, letter=each) for each in sorted(ids)]}
    )


async def replay_mended(call: Call) -> web.StreamResponse:
    _require_everything(call)
    force = call.request.query.get("force", "false")
    if force not in ("true", "false"):
        raise TailwatchError("invalid_parameter", 'force is "true" or "false"')
    body = await call.read(call.node.settings.http.max_events_body)
    records = list(islice(read_stream(BytesIO(body), "body"), models.MOST_AT_ONCE + 1))
    if len(records) > models.MOST_AT_ONCE:
        raise TailwatchError("resource_limit", f"send at most {models.MOST_AT_ONCE:,} records at once")
    await call.audit(call.node.replica.head.global_seq)
    replaying = _Replaying(call, force == "true")
    for record in records:
        await replaying.add(_refuse_stranger(call, record) or record, record.place)
    return json_response({"outcomes": await replaying.finish()})


class _Replaying:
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
    """A record that cannot be read has no workspace to judge it by."""
    call.require_everything("use dead letters")


@asynccontextmanager
async def _reading(
    call: Call, start: int, ids: Collection[int] | None
) -> AsyncIterator[tuple[Letters, AsyncIterator[Letter]]]:
    """The letters from `start` on, or only those from the least of the ids to the greatest."""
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


def _filter(search: models.DeadLetterSearch) -> Callable[[Letter], bool]:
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


async def _describe(letters: Letters, letter: Letter, with_record: bool) -> Json:
    described = {
        "id": letter.id,
        "rejectedAt": format_time(letter.rejected_at),
        "cause": letter.cause,
        "place": letter.place,
        "size": letter.size,
        "truncated": letter.truncated,
        "gap": letter.is_gap,
    }
    if with_record and not letter.is_gap:
        whole = await letters.original(letter) if letter.truncated else letter.record
        described |= {"record": b64encode(_line(whole or letter.record)).decode(), "truncated": not whole}
    return described


def _line(record: PlainRecord) -> bytes:
    """A line that could not be read may itself be one of a dump, so it is given back as it was."""
    if record.fault and record.value and (record.topic, record.key) == (None, None):
        return b" ".join(record.value.splitlines()) + b"\n"
    return dump_line(record)


async def _to_replay(letters: Letters, letter: Letter) -> PlainRecord | Outcome:
    if letter.is_gap:
        return Outcome("gone", "a gap has no record: Kafka removed those before they were read")
    if letter.size > MAX_RECORD_BYTES:
        return Outcome("rejected", letter.cause)
    whole = await letters.original(letter) if letter.truncated else letter.record
    return whole or Outcome("gone", "the letter was cut short, and its source no longer has the record")


def _refuse_stranger(call: Call, record: PlainRecord) -> Outcome | None:
    """On a worker, a record's topic says whether it may be inventory or an agent session."""
    if record.fault or call.host.accepts_topic(record.topic):
        return None
    return Outcome(
        "rejected", "its `topic` is not a source; keep the topic, partition and offset as exported"
    )


ROUTES = (
    Route(
        "dead_letters.list",
        "POST",
        "/v1/dead-letters/search",
        list_letters,
        "One page of dead letters, oldest first; only for a principal who sees everything",
        models.DeadLetterSearch,
        models.DeadLetters,
    ),
    Route(
        "dead_letters.replay",
        "POST",
        "/v1/dead-letters/replay",
        replay_letters,
        "Give dead letters to the sequencer again",
        models.ReplayRequest,
        models.Replayed,
    ),
    Route(
        "dead_letters.mended",
        "POST",
        "/v1/dead-letters/mended",
        replay_mended,
        "Replay mended records; with ?force=true, also those that are superseded or too old",
        gives=models.Replayed,
        records="Dead letters' records, mended",
        parameters=("force",),
    ),
)
