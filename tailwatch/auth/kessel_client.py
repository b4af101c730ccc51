"""Ask Kessel on which workspaces a principal has a permission."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

import grpc
from kessel.inventory.v1beta2.allowed_pb2 import ALLOWED_TRUE
from kessel.inventory.v1beta2.check_request_pb2 import CheckRequest
from kessel.inventory.v1beta2.consistency_pb2 import Consistency
from kessel.inventory.v1beta2.inventory_service_pb2_grpc import KesselInventoryServiceStub
from kessel.inventory.v1beta2.request_pagination_pb2 import RequestPagination
from kessel.inventory.v1beta2.streamed_list_objects_request_pb2 import StreamedListObjectsRequest
from kessel.rbac.v2 import principal_subject, workspace_resource, workspace_type

from tailwatch.auth.client_credentials import fetch_token
from tailwatch.auth.issuer import NoAnswer
from tailwatch.auth.kessel_errors import UnnameablePrincipal, interpret
from tailwatch.auth.lease import Lease
from tailwatch.config.kessel import Kessel

T = TypeVar("T")
_PAGE = 1000
# The SDK's builder takes no options, and by default gRPC waits up to two minutes before it reconnects.
_OPTIONS = [
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 2000),
    ("grpc.dns_min_time_between_resolutions_ms", 2000),
    ("grpc.keepalive_time_ms", 45_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.enable_http_proxy", 0),
]


class KesselClient:
    """A gRPC client of Kessel's inventory service, which connects when it is first used."""

    def __init__(self, settings: Kessel, deadline: float, clock: Callable[[], float]) -> None:
        self._settings = settings
        self._deadline = deadline
        self._token = None
        if settings.client_id:
            self._token = Lease("the token for Kessel", partial(fetch_token, settings), clock)
        self._channel: Any = None
        self._stub: Any = None

    async def workspaces(self, principal: str, permission: str) -> set[str]:
        """Reads all pages of the listing. Raises MissingPermission, UnnameablePrincipal or NoAnswer."""
        if principal != principal.rstrip():  # Kessel would trim it, and answer for someone else
            raise UnnameablePrincipal
        # No consistency is asked for, so the deployment's default holds, which may be full consistency.
        # Of the choices, a listing refuses at_least_as_acknowledged, at_least_as_fresh needs a token from
        # whoever made the change, and minimize_latency could only weaken that default.
        request = StreamedListObjectsRequest(
            object_type=workspace_type(),
            relation=permission,
            subject=principal_subject(principal, self._settings.domain),
            pagination=RequestPagination(limit=_PAGE),
        )
        found: set[str] = set()
        followed: set[str] = set()
        # A short page is no proof of the end, since a server may have a lower limit than ours.
        while continuation := await self._ask(request, partial(self._page, request, found)):
            if continuation in followed:
                raise NoAnswer("its continuation token does not advance")
            followed.add(continuation)
            request.pagination.continuation_token = continuation
        return found

    async def allows_anyone(self, permission: str) -> bool:
        """Whether a principal that does not exist has the permission on a workspace that does not exist.

        Only Kessel's allow-all mode says yes. It raises as `workspaces` does.
        """
        unknown = f"tailwatch-probe-{secrets.token_hex(8)}"
        request = CheckRequest(
            object=workspace_resource(unknown),
            relation=permission,
            subject=principal_subject(unknown, self._settings.domain),
            consistency=Consistency(minimize_latency=True),
        )
        answer = await self._ask(request, lambda **options: self._stub.Check(request, **options))
        return bool(answer.allowed == ALLOWED_TRUE)

    async def close(self) -> None:
        if self._token:
            await self._token.close()
        if self._channel:
            await self._channel.close()

    async def _ask(self, request: Any, call: Callable[..., Awaitable[T]]) -> T:
        """Make a call with a deadline and our token, and once more with a new token if that is refused."""
        token = await self._token.get() if self._token else None
        if self._stub is None:
            await self._connect()
        try:
            try:
                return await call(timeout=self._deadline, metadata=_metadata(token))
            except grpc.aio.AioRpcError as error:
                if not self._token or error.code() != grpc.StatusCode.UNAUTHENTICATED:
                    raise
                refused, token = token, await self._token.doubt()
                if token == refused:
                    raise
                return await call(timeout=self._deadline, metadata=_metadata(token))
        except grpc.aio.AioRpcError as error:
            details = error.details() or ""
            details = details.replace(token, "[token]") if token else details
            subject = request.subject.resource.resource_id
            raise interpret(error.code().name, details, request.relation, subject) from None

    async def _page(self, request: Any, found: set[str], **options: Any) -> str:
        call = self._stub.StreamedListObjects(request, **options)
        continuation = ""
        try:
            async for response in call:
                found.add(response.object.resource_id)
                continuation = response.pagination.continuation_token
        finally:
            call.cancel()
        return continuation

    async def _connect(self) -> None:
        ca_file, target = self._settings.ca_file, f"dns:///{self._settings.address}"
        try:
            authorities = await asyncio.to_thread(ca_file.read_bytes) if ca_file else None
        except OSError as error:
            raise NoAnswer(f"ca_file cannot be read: {error}") from None
        if self._stub is not None:  # another listing connected meanwhile
            return
        if self._settings.plaintext:
            self._channel = grpc.aio.insecure_channel(target, _OPTIONS)
        else:
            self._channel = grpc.aio.secure_channel(
                target, grpc.ssl_channel_credentials(authorities), _OPTIONS
            )
        self._stub = KesselInventoryServiceStub(self._channel)


def _metadata(token: str | None) -> list[tuple[str, str]] | None:
    return [("authorization", f"Bearer {token}")] if token else None
