"""What happens around every route: authentication, grants, rate limits, and the audit of refusals."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from tailwatch.agents.audit.trail import AuditRecord
from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import Refusal, error_response, status_of
from tailwatch.api.handling.memory_pool import Claim
from tailwatch.api.handling.outlet import CHUNK_BYTES, send_in_turns
from tailwatch.api.handling.route import Route
from tailwatch.api.handling.shared import Shared
from tailwatch.api.handling.throttle import Rates
from tailwatch.auth.access import Identity
from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.basics.times import format_time
from tailwatch.runtime.clock import wall_clock

_FAILED_LOGINS_PER_SECOND = 20
_FLOOD_SECONDS = 1
_MAX_OWNER = 255
_ANSWERED_WHILE_UNREADY = ("status", "metrics")
_NEVER_QUEUED = (*_ANSWERED_WHILE_UNREADY, "events")
"""Appending events and monitoring do not wait behind their principal's other work."""
_REQUEST_SECONDS = 0.00025
_REQUEST_BYTES, _TLS_BYTES = 32 * 1024, 64 * 1024
"""The memory that any request takes, with its connection and its audit record, and what TLS adds."""


class _Flood(Refusal):
    """A refusal by a rate limit. These are audited as one count a second, and not one by one."""

    def __init__(self) -> None:
        super().__init__(429, "resource_limit", "too many requests; slow down")


class FrontDoor:
    """Admits each request to its route, and turns an error into an audited refusal."""

    def __init__(self, shared: Shared) -> None:
        self._shared, self._host = shared, shared.host
        self._principals, self._strangers = Rates(), Rates()
        self._floods: Counter[tuple[str, str | None, str | None]] = Counter()

    async def handle(self, route: Route, request: web.Request) -> web.StreamResponse:
        policy = self._host.node.access.policy
        record = AuditRecord(
            format_time(wall_clock()),
            route.operation,
            request.remote,
            policy_hash=policy.hash if policy else None,
        )
        try:
            identity, grants = await self._admit(route, request, record)
            with self._shared.memory.claim(identity.team or identity.principal) as claim:
                call = Call(request, self._shared, identity, grants, record, claim)
                async with _revocable(claim):
                    response = await self._answer(route, call)
                body = response.body if isinstance(response, web.Response) else None
                if isinstance(body, bytes) and len(body) > CHUNK_BYTES:
                    return await send_in_turns(call, response, body)
                return response
        except _Flood as error:
            self._count_flood(record)
            return error_response(error)
        except TailwatchError as error:
            record.outcome, record.status = error.code, status_of(error)
            # A refusal is answered even if it cannot be audited, and without waiting long to find that out.
            await asyncio.wait([self._host.audit.note(record)], timeout=1)
            return error_response(error)

    async def _answer(self, route: Route, call: Call) -> web.StreamResponse:
        call.claim.add(_REQUEST_BYTES + _TLS_BYTES * call.request.secure)
        if route.operation not in _NEVER_QUEUED:
            async with call.turn():
                call.node.scheduler.spend(call.principal, _REQUEST_SECONDS)
        return await route.handle(call)

    async def _admit(
        self, route: Route, request: web.Request, record: AuditRecord
    ) -> tuple[Identity, Grants]:
        node = self._host.node
        identity = await self._authenticate(request)
        record.actor = identity.principal
        if not self._principals.admit(identity.principal, node.settings.quotas.requests_per_second):
            raise _Flood
        if record.operation not in _ANSWERED_WHILE_UNREADY and (reason := self._host.unready()):
            raise TailwatchError("index_unavailable", f"not ready: {reason}")
        if (named := request.query.get("principal", identity.principal)) != identity.principal:
            record.owner = named[:_MAX_OWNER].encode(errors="replace").decode()
            identity = self._acting_for(named, route, identity)
        grants = await node.access.grants_of(identity)
        record.grants_hash = grants.digest().hex()
        return identity, grants

    def _acting_for(self, named: str, route: Route, identity: Identity) -> Identity:
        """A member acts as its team. An operator stays itself, and only looks at another's subscriptions."""
        access = self._host.node.access
        if not route.is_for_teams:
            raise TailwatchError("invalid_parameter", "this route cannot be called for another principal")
        if access.is_in(named, identity):
            return identity._replace(team=named)
        if (
            route.is_about_subscriptions
            and access.policy
            and access.policy.sees_everything(identity.principal)
        ):
            return identity
        raise TailwatchError("permission_denied", "this principal is not a member of a team of that name")

    async def _authenticate(self, request: web.Request) -> Identity:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        try:
            if scheme.lower() != "bearer" or not token.strip():
                raise TailwatchError("permission_denied", "send a token: Authorization: Bearer TOKEN")
            return await self._host.node.access.authenticate(token.strip())
        except TailwatchError as error:
            # Only failures count, so a stranger's flood cannot lock out others behind the same proxy.
            if not self._strangers.admit(request.remote or "", _FAILED_LOGINS_PER_SECOND):
                raise _Flood from None
            raise (
                Refusal(401, error.code, error.message) if error.code == "permission_denied" else error
            ) from None

    def _count_flood(self, record: AuditRecord) -> None:
        if not self._floods:
            asyncio.get_running_loop().call_later(_FLOOD_SECONDS, self._audit_floods)
        self._floods[record.operation, record.address, record.actor] += 1

    def _audit_floods(self) -> None:
        floods, self._floods = self._floods, Counter()
        for caller, count in floods.items():
            self._host.audit.note(
                AuditRecord(
                    format_time(wall_clock()), *caller, outcome="resource_limit", status=429, count=count
                )
            )


@asynccontextmanager
async def _revocable(claim: Claim) -> AsyncIterator[None]:
    """If the claim is revoked, the block is interrupted wherever it waits, and the reason is raised."""
    reasons: list[TailwatchError] = []

    def revoke(reason: TailwatchError) -> None:
        reasons.append(reason)
        interruption.reschedule(0)

    try:
        async with asyncio.timeout(None) as interruption:
            claim.revoke = revoke
            yield
    except TimeoutError:
        if not reasons:
            raise
    finally:
        claim.revoke = None
    if interruption.expired():
        raise reasons[0]
