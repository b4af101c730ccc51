"""The warnings about a principal's queries, for all the routes that give them."""

import asyncio
from collections.abc import Iterable, Sequence

import msgspec

from tailwatch.agents.host.background import may_compile_slowly
from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import encode
from tailwatch.api.handling.shared import Watch
from tailwatch.models.queries import ApiWarning
from tailwatch.pipeline.ad_hoc.log_warnings import LogInspection
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.warnings import QueryWarning
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.language.warnings.advice import unmapped_types
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.shards.member import program_of

_MOST_PRINCIPALS = 1000
_FEW_USES = 8


async def of_query(call: Call, program: Program) -> list[QueryWarning]:
    if not program.uses:
        return []
    async with _lock(call):
        async with call.turn():
            inspection = LogInspection(call.node.replica, call.grants, [program])
        await _run(call, inspection)
        return await _warnings(call, inspection, program)


async def of_subscriptions(call: Call, definitions: Sequence[Definition]) -> dict[str, list[QueryWarning]]:
    """The warnings of each definition, by its key."""
    async with _lock(call):
        watches, subject = call.shared.watches, _subject(call, definitions)
        watch = watches.pop(call.principal, None)
        if watch is None or watch.subject != subject:
            compiled = {each.key: await _compile(call, each) for each in definitions}
            programs = {key: each for key, each in compiled.items() if each}
            async with call.turn():
                inspection = LogInspection(call.node.replica, call.grants, list(programs.values()))
            watch = Watch(subject, programs, inspection)
        watches[call.principal] = watch
        if len(watches) > _MOST_PRINCIPALS:
            del watches[next(iter(watches))]
        await _run(call, watch.inspection)
        return {key: await _warnings(call, watch.inspection, each) for key, each in watch.programs.items()}


def of_authorizer(call: Call, program: Program) -> list[QueryWarning]:
    kessel = call.node.settings.kessel
    return unmapped_types(program, kessel.permissions) if kessel and not call.grants.everything else []


def as_sent(warnings: Iterable[QueryWarning]) -> list[ApiWarning]:
    return [msgspec.convert(each.to_json(), ApiWarning) for each in warnings]


def _lock(call: Call) -> asyncio.Lock:
    """A principal's inspections run one at a time, so that many requests take no more turns than one."""
    return call.shared.inspection_locks.setdefault(call.principal, asyncio.Lock())


async def _run(call: Call, inspection: LogInspection) -> None:
    def check() -> None:
        if call.request.transport is None:  # The console's editor hangs up when the text changes.
            raise TailwatchError("unavailable", "the client has gone")

    await call.in_turns((step for step in inspection.run()), check)


async def _warnings(call: Call, inspection: LogInspection, program: Program) -> list[QueryWarning]:
    """A type that Kessel hides gets the warning that says so, and not also one that it was never seen."""
    unmapped = of_authorizer(call, program)
    explained = {each.place for each in unmapped}
    # Finding the nearest path can be slow. The principal's lock keeps the inspection unchanged meanwhile.
    found = await call.compute(lambda: inspection.warnings(program), len(program.uses) > _FEW_USES)
    return unmapped + [each for each in found if each.place not in explained]


def _subject(call: Call, definitions: Sequence[Definition]) -> object:
    return call.grants.digest(), call.node.generation, [(each.key, each.incarnation) for each in definitions]


async def _compile(call: Call, definition: Definition) -> Program | None:
    """Gives None if the query no longer compiles. Its subscription has then stopped, with a notice."""
    try:
        secrets = call.node.unseal(definition) if definition.sealed else {}
        limits = call.node.settings.limits.for_queries()
        size = len(definition.query) + len(encode(definition.parameters)) + len(definition.sealed or "")
        is_long = may_compile_slowly(definition.query, size)
        return await call.compute(lambda: program_of(definition, secrets, limits), is_long)
    except TailwatchError:
        return None
