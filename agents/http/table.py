"""Every route that needs a token. The server and the OpenAPI document are both made from this."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from aiohttp import web

from agents.http import insight_models, models, resume_models
from agents.http.call import Call
from agents.http.models import Body
from agents.http.routes import (
    capabilities,
    context,
    deliveries,
    events,
    insights,
    query,
    resume,
    subscribe,
    subscriptions,
)


class Route(NamedTuple):
    operation: str
    """Its name in the audit log."""
    method: str
    path: str
    handle: Callable[[Call], Awaitable[web.StreamResponse]]
    summary: str
    takes: type[Body] | None = None
    gives: type[Body] | None = None
    """`Delivery` stands for a stream of server-sent events."""
    statuses: tuple[int, ...] = (200,)


_ONE = "/v1/subscriptions/{name}"
_INSIGHT = "/v1/insights/{id}"
_INSIGHT_ROUTES = (
    Route(
        "insights.append",
        "POST",
        "/v1/insights",
        insights.propose,
        "Propose an insight, or a correction",
        insight_models.Proposal,
        insight_models.Insight,
        (201,),
    ),
    Route(
        "insights.history",
        "GET",
        _INSIGHT,
        insights.history,
        "Every revision of an insight",
        gives=insight_models.History,
    ),
    Route(
        "insights.forget",
        "DELETE",
        _INSIGHT,
        insights.forget,
        "Append a tombstone, and remove the text",
        gives=insight_models.Insight,
    ),
    Route(
        "insights.transition",
        "POST",
        f"{_INSIGHT}/transitions",
        insights.transition,
        "Confirm, reject or supersede an insight",
        insight_models.TransitionRequest,
        insight_models.Insight,
    ),
    Route(
        "insights.evidence",
        "GET",
        f"{_INSIGHT}/evidence",
        insights.evidence,
        "The events behind an insight",
        gives=insight_models.Evidence,
    ),
    Route(
        "context",
        "GET",
        "/v1/context",
        context.context,
        "The latest revisions; only confirmed ones by default",
        gives=insight_models.Context,
    ),
)
ROUTES = (
    *_INSIGHT_ROUTES,
    Route(
        "subscribe",
        "POST",
        "/v1/subscribe",
        subscribe.subscribe,
        "Replay, then tail",
        models.SubscribeRequest,
        models.Delivery,
    ),
    Route(
        "query",
        "POST",
        "/v1/query",
        query.query,
        "One page of a one-off query at a fixed snapshot",
        models.QueryRequest,
        models.QueryResult,
    ),
    Route(
        "explain",
        "POST",
        "/v1/explain",
        query.explain,
        "A query's plan, indexes and state bound",
        models.ExplainRequest,
        models.Explanation,
    ),
    Route(
        "subscriptions.list",
        "GET",
        "/v1/subscriptions",
        subscriptions.list_subscriptions,
        "The principal's durable subscriptions",
        gives=models.Subscriptions,
    ),
    Route(
        "subscriptions.get",
        "GET",
        _ONE,
        subscriptions.get_subscription,
        "One durable subscription",
        gives=models.Subscription,
    ),
    Route(
        "subscriptions.put",
        "PUT",
        _ONE,
        subscriptions.put_subscription,
        "Make or change a durable subscription",
        models.SubscriptionRequest,
        models.Subscription,
        (200, 201),
    ),
    Route(
        "subscriptions.delete",
        "DELETE",
        _ONE,
        subscriptions.delete_subscription,
        "Remove a durable subscription",
        statuses=(204,),
    ),
    Route(
        "subscriptions.deliveries",
        "GET",
        f"{_ONE}/deliveries",
        deliveries.deliveries,
        "Replay, then tail, a durable subscription's deliveries",
        gives=models.Delivery,
    ),
    Route(
        "events",
        "POST",
        "/v1/events",
        events.append_events,
        "Append records; serve only, and only for a principal who sees everything",
        gives=models.Appended,
    ),
    Route(
        "resume.describe",
        "POST",
        "/v1/resume/describe",
        resume.describe,
        "What can be done with an agent session, and by which command",
        resume_models.ResumeRequest,
        resume_models.ResumeDescriptor,
    ),
    Route(
        "capabilities",
        "GET",
        "/v1/capabilities",
        capabilities.capabilities,
        "Versions and limits",
        gives=models.Capabilities,
    ),
)
