"""The warnings about a principal's queries, for all the routes that give them."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from tailwatch.agents.host.background import may_compile_slowly
from tailwatch.api.handling.errors import encode
from tailwatch.pipeline.ad_hoc.log_warnings import LogInspection
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.warnings import QueryWarning
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.language.warnings.advice import unmapped_types
from tailwatch.pipeline.log.entries import Definition, JsonObject
from tailwatch.pipeline.shards.member import program_of

if TYPE_CHECKING:
    from tailwatch.api.handling.call import Call

_MOST_PRINCIPALS = 1000
_FEW_USES = 8


class _Watch:
    """The inspection of all of a principal's durable subscriptions. Each request reads only what is new."""

    def __init__(self, call: "Call", subject: object, programs: dict[str, Program]) -> None:
        self.subject, self.programs = subject, programs
        self.inspection = LogInspection(call.node.replica, call.grants, list(programs.values()))


class Inspector:
    """A principal's inspections run one after another, so that many requests take no more turns than one."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._watches: dict[str, _Watch] = {}

    async def of_query(self, call: "Call", program: Program) -> list[QueryWarning]:
        if not program.uses:
            return []
        async with self._lock(call):
            async with call.turn():
                inspection = LogInspection(call.node.replica, call.grants, [program])
            await _run(call, inspection)
            return await _warnings(call, inspection, program)

    async def of_subscriptions(
        self, call: "Call", definitions: Sequence[Definition]
    ) -> dict[str, list[QueryWarning]]:
        """By the key of each definition."""
        async with self._lock(call):
            watch = self._watches.pop(call.principal, None)
            subject = _subject(call, definitions)
            if watch is None or watch.subject != subject:
                compiled = {each.key: await _compile(call, each) for each in definitions}
                async with call.turn():
                    watch = _Watch(call, subject, {key: each for key, each in compiled.items() if each})
            self._watches[call.principal] = watch
            if len(self._watches) > _MOST_PRINCIPALS:
                del self._watches[next(iter(self._watches))]
            await _run(call, watch.inspection)
            programs = watch.programs.items()
            return {key: await _warnings(call, watch.inspection, program) for key, program in programs}

    def _lock(self, call: "Call") -> asyncio.Lock:
        return self._locks.setdefault(call.principal, asyncio.Lock())


def of_authorizer(call: "Call", program: Program) -> list[QueryWarning]:
    kessel = call.node.settings.kessel
    return unmapped_types(program, kessel.permissions) if kessel and not call.grants.everything else []


def warnings_field(warnings: Iterable[QueryWarning]) -> JsonObject:
    """The part of an answer that is there only if there are any."""
    listed = [each.to_json() for each in warnings]
    return {"warnings": listed} if listed else {}


async def _run(call: "Call", inspection: LogInspection) -> None:
    def check() -> None:
        if call.request.transport is None:  # as when the editor has moved on to newer text
            raise TailwatchError("unavailable", "the client has gone")

    await call.in_turns((step for step in inspection.run()), check)


async def _warnings(call: "Call", inspection: LogInspection, program: Program) -> list[QueryWarning]:
    """A type without a permission is of course never seen, which need not be said as well."""
    unmapped = of_authorizer(call, program)
    explained = {each.place for each in unmapped}
    # Finding the nearest path takes a moment. The principal's lock keeps the inspection still meanwhile.
    found = await call.compute(lambda: inspection.warnings(program), len(program.uses) > _FEW_USES)
    return unmapped + [each for each in found if each.place not in explained]


def _subject(call: "Call", definitions: Sequence[Definition]) -> object:
    return call.grants.digest(), call.node.generation, [(each.key, each.incarnation) for each in definitions]


async def _compile(call: "Call", definition: Definition) -> Program | None:
    """None for a query that is now refused. Its subscription has stopped, with a notice that says why."""
    try:
        secrets = call.node.unseal(definition) if definition.sealed else {}
        limits = call.node.settings.limits.for_queries()
        size = len(definition.query) + len(encode(definition.parameters)) + len(definition.sealed or "")
        is_long = may_compile_slowly(definition.query, size)
        return await call.compute(lambda: program_of(definition, secrets, limits), is_long)
    except TailwatchError:
        return None
