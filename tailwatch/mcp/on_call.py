"""The tools that say what is firing, why, and what a change would do. None of them pauses or saves."""

from typing import Annotated, Any, Literal

from pydantic import Field

from tailwatch.client import ApiError, Client, Diff, Subscription
from tailwatch.mcp.answers import as_json, cut_to_fit, fitted, refusals
from tailwatch.mcp.arguments import AsOf, Limit, Offset, Owner, Parameters
from tailwatch.mcp.guide import ON_CALL_ADVICE
from tailwatch.models.base import Json


class OnCallTools:
    """Each public method is a tool. The SDK runs each call in a thread, so they may block."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def alerts(
        self,
        subscription: str | None = None,
        state: Literal["firing", "pending"] | None = None,
        severity: list[str] | None = None,
        principal: Annotated[str | None, Field(description="Only this owner's.")] = None,
        limit: Limit = 20,
        cursor: str | None = None,
    ) -> Json:
        def fetch(size: int) -> Json:
            page = self._client.acting_for(principal).alerts.page(
                subscription=subscription,
                state=state,
                severity=",".join(severity) if severity else None,
                limit=size,
                cursor=cursor,
            )
            return as_json(page)

        with refusals(advice=ON_CALL_ADVICE):
            return cut_to_fit(fitted(fetch, "alerts", limit))

    def subscriptions(self, principal: Owner = None, limit: Limit = 20, offset: Offset = 0) -> Json:
        with refusals(advice=ON_CALL_ADVICE):
            found = self._client.acting_for(principal).list_subscriptions()

        def fetch(size: int) -> Json:
            end = offset + size
            return as_json(
                {"subscriptions": found[offset:end], "nextOffset": end if end < len(found) else None}
            )

        return cut_to_fit(fitted(fetch, "subscriptions", limit))

    def why(self, subscription: str, resource_id: str, as_of: AsOf = None, principal: Owner = None) -> Json:
        with refusals(advice=ON_CALL_ADVICE):
            answer = self._client.acting_for(principal).why(subscription, resource_id, as_of=as_of)
        return cut_to_fit(as_json(answer))

    def fates(
        self,
        subscription: str,
        resource_id: str | None = None,
        key: Annotated[
            str | None, Field(description="A view's key, with a group's parts joined by ', '.")
        ] = None,
        principal: Owner = None,
        limit: Limit = 20,
        cursor: str | None = None,
    ) -> Json:
        def fetch(size: int) -> Json:
            fates = self._client.acting_for(principal).fates
            return as_json(
                fates.page(subscription, key=key, resource=resource_id, page_size=size, cursor=cursor)
            )

        with refusals(advice=ON_CALL_ADVICE):
            return cut_to_fit(fitted(fetch, "deliveries", limit))

    def diff(
        self,
        subscription: str,
        query: str | None = None,
        parameters: Parameters = None,
        sinks: list[str] | None = None,
        alert: Annotated[
            dict[str, Any] | None,
            Field(
                description="The keys to change: severity, summary, description, labels, runbook, throttle."
            ),
        ] = None,
        principal: Owner = None,
        period: Annotated[str, Field(description="How far back to replay a rule on events.")] = "1d",
        limit: Annotated[int, Field(ge=1, le=100, description="The most rows in each sample.")] = 5,
    ) -> Json:
        client = self._client.acting_for(principal)
        with refusals(query, ON_CALL_ADVICE):
            present = _stored(client, subscription, must_exist=query is None)
            rule = _as_proposed(present) if present else {}
            if alert is not None:
                rule["alert"] = (rule.get("alert") or {}) | alert
            if parameters is not None:
                rule["parameters"] = rule.get("parameters", {}) | parameters
            rule |= {name: value for name, value in (("query", query), ("sinks", sinks)) if value is not None}
            if present and present.origin == "configuration":
                answer = self._diff_configured(client, present, rule, period, limit)
            else:
                answer = client.rules.diff_subscription(subscription, rule, period=period, limit=limit)
        return cut_to_fit(as_json(answer))

    def _diff_configured(
        self, client: Client, present: Subscription, rule: Json, period: str, limit: int
    ) -> Diff:
        """A PUT cannot change a configured rule, so it is compared as a part of the configuration."""
        declared = [each for each in client.pauses.list(present.name) if each.origin == "configuration"]
        table = rule | {
            "principal": present.principal,
            "paused": any(each.until is None for each in declared),
            "pauses": [
                {"from": each.starts_at, "until": each.until, "labels": each.labels, "comment": each.comment}
                for each in declared
                if each.until
            ],
        }
        # A member compares as the team, whereas an operator compares anyone's rules as itself.
        asking = client if present.principal in self._client.capabilities().teams else self._client
        return asking.rules.diff({present.name: table}, only=[present.name], period=period, limit=limit)


def _stored(client: Client, name: str, must_exist: bool) -> Subscription | None:
    try:
        return client.get_subscription(name)
    except ApiError as error:
        if must_exist or error.code != "not_found":
            raise
        return None


def _as_proposed(present: Subscription) -> Json:
    return {
        "query": present.query.sessionql,
        "parameters": present.parameters,
        "start": present.start,
        "sinks": present.sinks,
        "alert": present.alert,
    }
