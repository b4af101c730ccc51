"""What a change of rules would do."""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlencode

from tailwatch.client.transport import Request, Transport, encode
from tailwatch.models.diff import Diff


class Rules:
    """Compares proposed rules with those that a server runs, as `Client.rules`. It changes nothing.

    `period` is how far back rules that are not views are replayed. `limit` is the most rows in each sample.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def diff(
        self,
        subscriptions: Mapping[str, Mapping[str, Any]],
        *,
        sinks: Mapping[str, Mapping[str, Any]] | None = None,
        grants: Mapping[str, str] | None = None,
        only: Sequence[str] | None = None,
        period: str = "1d",
        limit: int = 20,
    ) -> Diff:
        """Compare a whole configuration. Each subscription has the keys of its table, except `teams`.

        With `only`, the changes to other subscriptions are left out.
        A server stops after `quotas.query_time`, so this asks again for the rest while that gets further.
        """
        body = {"subscriptions": subscriptions, "sinks": sinks or {}, "grants": grants or {}}
        path = f"/v1/diff?{urlencode({'period': period, 'limit': limit}, errors='replace')}"
        diff = self._post(path, body | {"only": only})
        left = _out_of_time(diff)
        while 0 < len(left) < len(diff.subscriptions):
            rest = self._post(path, body | {"only": sorted(left)})
            entries = {each.name: each for each in (*diff.subscriptions, *rest.subscriptions)}
            diff.subscriptions = list(entries.values())
            diff.not_compared = [each for each in diff.not_compared if each.name not in left]
            diff.not_compared += (each for each in rest.not_compared if each.name in left)
            if not _out_of_time(rest) < left:
                break
            left = _out_of_time(rest)
        return diff

    def diff_subscription(
        self,
        name: str,
        body: Mapping[str, Any],
        *,
        renames: str | None = None,
        period: str = "1d",
        limit: int = 20,
    ) -> Diff:
        """Compare one of the principal's subscriptions with the `body` of a PUT.

        `renames` is the name of a subscription that would be deleted in favour of this one.
        """
        options = {"period": period, "limit": limit} | ({} if renames is None else {"renames": renames})
        path = f"/v1/subscriptions/{quote(name, safe='', errors='replace')}/diff"
        return self._post(f"{path}?{urlencode(options, errors='replace')}", body)

    def _post(self, path: str, body: Mapping[str, Any]) -> Diff:
        return self._transport.call(Request("POST", path, encode(body)), Diff)


def _out_of_time(diff: Diff) -> set[str]:
    return {each.name for each in diff.not_compared if each.name and each.code == "out_of_time"}
