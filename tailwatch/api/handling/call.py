"""One authenticated request, and what all routes do with one."""

import asyncio
import time
from collections.abc import Callable, Generator
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from functools import cache
from typing import Any, TypeVar, cast

import msgspec
from aiohttp import web
from pydantic import BaseModel, TypeAdapter, ValidationError

from tailwatch.agents.audit.trail import AuditRecord
from tailwatch.api.handling.errors import Refusal
from tailwatch.api.handling.memory_pool import Claim
from tailwatch.api.handling.shared import Shared
from tailwatch.auth.access import LAPSED, Identity
from tailwatch.models.requests import Freshness
from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.basics.errors import Code, TailwatchError, did_you_mean
from tailwatch.tables.state.spill import Loan

T = TypeVar("T")
INDEXES = ("log", "resources", "insights")
_BODY_SECONDS = 60
_CATCH_UP_MS = 5000
_BODY_WEIGHT = 24
"""A decoded body can take this many times its size in memory, as a list of empty objects does."""


class Call:
    """An authenticated request, with its principal, its grants, its audit record and its claim on memory."""

    def __init__(
        self,
        request: web.Request,
        shared: Shared,
        identity: Identity,
        grants: Grants,
        record: AuditRecord,
        claim: Claim,
    ) -> None:
        self.request, self.shared, self.identity, self.grants = request, shared, identity, grants
        self.record, self.claim = record, claim
        self.body_size = 0
        self.body_text = b""
        """The JSON body as it came, for repeating the request at another worker."""
        self.host, self.node = shared.host, shared.host.node
        self.principal = identity.team or identity.principal
        """Whose grants, quotas and subscriptions apply: the caller's, or those of the team that it acts for.
        """
        self.owner = request.query.get("principal", self.principal) or None
        """Whose subscriptions the request is about. Only an operator can name another than `principal`."""

    def turn(self) -> AbstractAsyncContextManager[float]:
        """Wait for a turn of the principal's.

        Any work that a request can make large must be done in turns.
        """
        return self.node.scheduler.turn(self.principal)

    def borrow_state(self) -> AbstractContextManager[Loan]:
        return self.node.spill.lend(self.principal, self.node.settings.quotas.spill_bytes)

    async def in_turns(self, steps: Generator[None, None, T], check: Callable[[], None]) -> T:
        """Run all the steps, and give their result. `check` is called before each, and may raise."""
        while True:
            async with self.turn() as deadline:
                while True:
                    check()
                    try:
                        next(steps)
                    except StopIteration as finished:
                        result: T = finished.value
                        return result
                    if time.monotonic() >= deadline:
                        break

    async def compute(self, work: Callable[[], T], is_long: bool) -> T:
        """Do work that cannot be split into steps.

        Long work runs in the background, so it must touch nothing that the event loop changes.
        """
        if is_long:
            return await self.node.background.run(self.principal, work)
        async with self.turn():
            return work()

    async def read(self, limit: int, weight: int = 0) -> bytes:
        """Read the body, and claim `weight` bytes of memory for each of its bytes.

        A weight of 0 is only for routes that need a principal who sees everything.
        """
        too_large = Refusal(413, "resource_limit", f"the body may have at most {limit:,} bytes")
        if (self.request.content_length or 0) > limit:
            raise too_large
        body = bytearray()
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                while chunk := await self.request.content.readany():
                    body += chunk
                    if len(body) > limit:
                        raise too_large
                    self.claim.add(weight * len(chunk))
        except TimeoutError:
            raise Refusal(408, "invalid_parameter", "the body did not arrive in time") from None
        except web.RequestPayloadError:
            raise TailwatchError(
                "invalid_parameter", "the body is not in the encoding that it claims"
            ) from None
        return bytes(body)

    async def body(self, model: type[T], code: Code = "invalid_parameter") -> T:
        """Read and validate a JSON body. No error quotes a value, since that may be secret."""
        text = await self.read(self.node.settings.http.max_body, _BODY_WEIGHT)
        self.body_text, self.body_size = text, len(text)
        async with self.turn():
            return _decode(text, model, code)

    def require_everything(self, action: str) -> None:
        if not self.grants.everything:
            raise TailwatchError("permission_denied", f"only a principal who sees everything may {action}")

    async def freshen(self, freshness: Freshness | None) -> None:
        if freshness and freshness.kind == "wait":
            await self.catch_up(freshness.timeout_ms)

    async def catch_up(self, timeout_ms: int = _CATCH_UP_MS) -> None:
        try:
            async with asyncio.timeout(timeout_ms / 1000):
                await self.host.catch_up()
        except TimeoutError:
            message = f"this worker did not reach the end of the log within {timeout_ms:,} ms"
            raise TailwatchError("freshness_timeout", message) from None

    async def reach(self, position: int) -> None:
        """Catch up with a cursor's position.

        The cursor may come from a worker whose replica was further on.
        """
        if position > self.node.replica.head.global_seq:
            await self.catch_up()
        if position > self.node.replica.head.global_seq:
            raise TailwatchError("cursor_mismatch", "the cursor is from another log")

    def confirm_access(self) -> None:
        """Check that the token and the grants still hold. Call this after any wait, before data goes out."""
        access = self.node.access
        if not access.still_holds(self.identity):
            raise Refusal(401, "permission_denied", LAPSED)
        grants = access.current(self.principal)
        if grants is None or not grants.covers(self.grants):
            raise TailwatchError(
                "unavailable", "the principal's grants changed or lapsed meanwhile; ask again"
            )

    def is_about(self, owner: str | None) -> bool:
        """Whether the request covers this owner. An operator that names none asks about everyone."""
        return owner == self.owner or (self.grants.everything and "principal" not in self.request.query)

    def require_known_owner(self) -> None:
        """Refuse an operator's mistyped name, which would look like an owner with nothing to report."""
        policy = self.node.access.policy
        if self.owner in (None, self.principal) or (policy and self.owner in policy.principals):
            return
        if not any(each.principal == self.owner for each in self.node.replica.definitions.values()):
            message = "the policy has no principal of that name, and no subscription belongs to one"
            raise TailwatchError("not_found", message)

    async def audit(self, as_of: int | None = None) -> None:
        """Write the audit record. A route must not give or change anything before this has returned."""
        # A change may follow, and an interruption would wrongly report that it was not made.
        self.claim.revoke = None
        if as_of is not None:
            self.record.as_of_seq = as_of
            self.record.index_generations = dict.fromkeys(INDEXES, self.node.generation)
        await self.host.audit.record(self.record)

    async def audit_poll(self) -> None:
        """Audit a GET that clients repeat every few seconds. See `agents/audit/polls.py`."""
        as_of = self.node.replica.head.global_seq
        await self.shared.polls.audit(self.record, self.request.raw_path, lambda: self.audit(as_of))


@cache
def _validator(model: type) -> TypeAdapter[Any]:
    return TypeAdapter(model)


def _decode(text: bytes, model: type[T], code: Code) -> T:
    try:
        document = msgspec.json.decode(text.removeprefix(b"\xef\xbb\xbf"))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        cause = error if isinstance(error, msgspec.DecodeError) else "not UTF-8, or nested too deeply"
        raise TailwatchError("invalid_parameter", f"the body is not JSON: {cause}") from None
    try:
        body: T = _validator(cast(type, model)).validate_python(document)
        return body
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
    where = ".".join(str(part)[:50] for part in fault["loc"] if part != "Query") or "the body"
    if fault["type"] == "extra_forbidden":
        raise TailwatchError(code, f"unknown key {where}{did_you_mean(where, _keys_of(model))}")
    is_object = fault["type"] in ("model_type", "dict_type")
    message = "should be an object" if is_object else fault["msg"].removeprefix("Input ")
    raise TailwatchError(code, f"{where}: {message}")


def _keys_of(model: Any) -> list[str]:
    if issubclass(model, BaseModel):
        return [field.alias or name for name, field in model.model_fields.items()]
    return [field.encode_name for field in msgspec.structs.fields(model)]
