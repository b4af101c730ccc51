"""An operator's routes, for anyone's durable subscriptions."""

from types import NoneType

from tailwatch.client.connection import Request, encode
from tailwatch.client.results import Result
from tailwatch.client.transport import Transport

_PATH = "/v1/admin/subscriptions"


class ManagedSubscription(Result):
    name: str
    principal: str | None
    origin: str
    shard: int
    state: str
    reason: str | None
    lag_seconds: float | None
    lag_entries: int | None
    state_entries: int | None
    state_bytes: int | None
    query: str


class _Listing(Result):
    subscriptions: list[ManagedSubscription]


class Admin:
    """`principal` is needed only if several have one of that name. The owner is told the `reason`."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def list_subscriptions(self) -> list[ManagedSubscription]:
        """Those with the largest state come first."""
        return self._transport.call(Request("GET", _PATH), _Listing).subscriptions

    def stop(self, name: str, principal: str | None = None, reason: str | None = None) -> ManagedSubscription:
        body = encode({"name": name, "principal": principal, "reason": reason})
        return self._transport.call(Request("POST", f"{_PATH}/stop", body), ManagedSubscription)

    def start(self, name: str, principal: str | None = None) -> ManagedSubscription:
        """One that has not stopped is left as it is."""
        body = encode({"name": name, "principal": principal})
        return self._transport.call(Request("POST", f"{_PATH}/start", body), ManagedSubscription)

    def delete(self, name: str, principal: str | None = None, reason: str | None = None) -> None:
        body = encode({"name": name, "principal": principal, "reason": reason})
        self._transport.call(Request("POST", f"{_PATH}/delete", body), NoneType, repeatable=False)
