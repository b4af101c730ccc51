"""Compile the query of a request under its principal's grants."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Any, Literal, NamedTuple

import msgspec

from tailwatch.agents.host.background import may_compile_slowly
from tailwatch.api.handling.call import Call
from tailwatch.api.handling.warnings import of_query
from tailwatch.models.base import API_VERSION
from tailwatch.models.queries import Explanation
from tailwatch.models.requests import Query, WithQuery
from tailwatch.pipeline.access.grants import NOTHING
from tailwatch.pipeline.ad_hoc.cursors import Cursors
from tailwatch.pipeline.ad_hoc.log_warnings import beyond_retention
from tailwatch.pipeline.ad_hoc.moments import Moment, moment_at, present
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import EARLIEST, parse_time
from tailwatch.pipeline.basics.warnings import QueryWarning
from tailwatch.pipeline.language.json_plan.query_ir import Mode
from tailwatch.pipeline.language.json_plan.reader import plan_from_json
from tailwatch.pipeline.language.programs.compiler import compile_query
from tailwatch.pipeline.language.programs.declared_types import compile_plan
from tailwatch.pipeline.language.programs.explain import explain
from tailwatch.pipeline.language.programs.hashing import query_hash
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.entries import JsonObject
from tailwatch.runtime.clock import wall_clock

PROGRAM_WEIGHT = 80
"""A compiled query takes about this many times the size of its text in memory."""


class Question(NamedTuple):
    """A request's compiled query, with its parameters and its hash."""

    program: Program
    mode: Mode
    parameters: JsonObject
    """The parameters that the query uses, including the secret ones."""
    secret_names: frozenset[str]
    hash: str
    is_text: bool
    """Whether it came as text. A JSON plan has no text for a warning to point into."""
    is_long: bool
    """Whether compiling, printing or explaining it may take longer than a turn."""
    binding: bytes
    """A digest of the query, its parameters and the principal, to which its cursors are bound."""

    def located(self, warnings: Iterable[QueryWarning]) -> list[QueryWarning]:
        return [each if self.is_text else each._replace(place=None) for each in warnings]

    async def warnings(self, call: Call, start: str | int = "now") -> list[QueryWarning]:
        found = self.located(await of_query(call, self.program))
        return found + self.beyond_retention(call, start)

    def beyond_retention(self, call: Call, start: str | int) -> list[QueryWarning]:
        """Warn if the query asks about time that the log no longer has.

        A one-off query of events asks about all time, whereas "earliest" asks only for what is retained.
        """
        if self.mode == "batch" and self.program.plan.source == "events":
            start = EARLIEST
        if start == "now":
            return []
        return beyond_retention(call.node.replica, self.program, start if isinstance(start, int) else None)

    def cursors(self, call: Call) -> Cursors:
        """The grants are bound separately, so that a reader whose grants changed can get a fresh cursor."""
        return Cursors(lambda: call.node.keyring, self.binding, call.grants.digest())

    async def explanation(self, call: Call) -> Explanation:
        explained = await call.compute(
            lambda: explain(self.program, self.parameters, call.grants, mode=self.mode), self.is_long
        )
        return msgspec.convert({"apiVersion": API_VERSION, **explained, "queryHash": self.hash}, Explanation)


async def prepare(call: Call, body: WithQuery, mode: Mode | None) -> Question:
    """Check and compile a request's query. Without a `mode`, a plan's own mode is used."""
    if body.api_version != API_VERSION:
        raise TailwatchError("unsupported_version", f"this server speaks apiVersion {API_VERSION}")
    query = Query(sessionql=body.query) if isinstance(body.query, str) else body.query or Query()
    if sum(part is not None for part in (query.sessionql, query.plan, body.plan)) != 1:
        raise TailwatchError("invalid_parameter", "give exactly one of query.sessionql, query.plan and plan")
    if both := body.parameters.keys() & body.secret_parameters.keys():
        raise TailwatchError(
            "invalid_parameter", f"${min(both)[:50]} is in both parameters and secretParameters"
        )
    text, hash_key = query.sessionql, call.node.keyring.hash_key
    is_long = text is None or may_compile_slowly(text, call.body_size)
    text_size = call.body_size if text is None else len(text)
    call.claim.add(PROGRAM_WEIGHT * min(text_size, call.node.settings.limits.query_bytes))
    question = await call.compute(lambda: _compile(call, body, query, mode, hash_key, is_long), is_long)
    call.claim.add(question.program.regex_bytes)
    call.record.query_hash = question.hash
    return question


def _compile(
    call: Call, body: WithQuery, query: Query, mode: Mode | None, key: bytes, is_long: bool
) -> Question:
    given, limits = body.parameters | body.secret_parameters, call.node.settings.limits.for_queries()
    options: dict[str, Any] = {
        "sees_everything": call.grants.everything,
        "limits": limits,
        "secrets": body.secret_parameters.keys(),
    }
    if query.sessionql is not None:
        mode = mode or "subscription"
        program = compile_query(query.sessionql, given, one_off=mode == "batch", **options)
    else:
        plan, declared, own_mode = plan_from_json(body.plan if query.plan is None else query.plan, limits)
        if mode == "subscription" != own_mode:
            raise TailwatchError(
                "unsupported_capability", 'to subscribe, the plan\'s mode must be "subscription"'
            )
        mode = mode or own_mode
        program, given = compile_plan(plan, declared, given, one_off=mode == "batch", **options)
    used = {name: given[name] for name in program.parameter_types}
    secret_names = frozenset(used.keys() & body.secret_parameters.keys())
    hashed = query_hash(program, used, call.grants, key if secret_names else b"", mode)
    binding = sha256((query_hash(program, used, NOTHING, mode=mode) + call.principal).encode()).digest()
    return Question(program, mode, used, secret_names, hashed, query.sessionql is not None, is_long, binding)


def read_as_of(as_of: str | None) -> int | None:
    time = None if as_of is None else parse_time(as_of)
    if time is None and as_of is not None:
        message = "asOf is a timestamp with a time and a zone, such as 2026-05-14T15:30:00Z"
        raise TailwatchError("invalid_parameter", message)
    return time


async def moment_of(call: Call, time: int | None) -> Moment:
    """The place in the log that `asOf` names. A worker whose replica has not got there catches up first."""
    log = call.node.replica
    if time is None:
        return present(log)
    if time >= log.head.clock:
        await call.catch_up()
    return moment_at(log, time, wall_clock(), call.node.settings.retention.log)


def read_start(start: str) -> Literal["earliest", "now"] | int:
    time = parse_time(start)
    if time is not None:
        return time
    if start not in ("earliest", "now"):
        message = 'start is "earliest", "now" or a timestamp such as 2026-05-14T15:30:00Z'
        raise TailwatchError("invalid_parameter", message)
    return "now" if start == "now" else "earliest"
