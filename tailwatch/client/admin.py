"""An operator's routes, for anyone's durable subscriptions."""

from types import NoneType

from tailwatch.client.transport import Request, Transport, encode
from tailwatch.models.subscriptions import ManagedSubscription, ManagedSubscriptions

_PATH = "/v1/admin/subscriptions"


class Admin:
    """Manages anyone's durable subscriptions, as `Client.admin`.

    `principal` is needed only if several principals have a subscription of that name. The owner is told the
    `reason`.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def list_subscriptions(self) -> list[ManagedSubscription]:
        """Those with the largest state come first."""
        return self._transport.call(Request("GET", _PATH), ManagedSubscriptions).subscriptions

    def stop(self, name: str, principal: str | None = None, reason: str | None = None) -> ManagedSubscription:
        body = encode({"name": name, "principal": principal, "reason": reason})
        return self._transport.call(Request("POST", f"{_PATH}/stop", body), ManagedSubscription)

    def start(self, name: str, principal: str | None = None) -> ManagedSubscription:
        """Start a stopped subscription again. One that has not stopped is left as it is."""
        body = encode({"name": name, "principal": principal})
        return self._transport.call(Request("POST", f"{_PATH}/start", body), ManagedSubscription)

    def delete(self, name: str, principal: str | None = None, reason: str | None = None) -> None:
        body = encode({"name": name, "principal": principal, "reason": reason})
        self._transport.call(Request("POST", f"{_PATH}/delete", body), NoneType, repeatable=False)
