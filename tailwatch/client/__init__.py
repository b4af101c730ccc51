"""A synchronous client for the HTTP API. Start with `Client`."""

from tailwatch.client.client import Client
from tailwatch.client.errors import ApiError, QueryWarning
from tailwatch.client.stream import Stream
from tailwatch.models.alerts import AlertCounts, AlertPage, OpenAlert
from tailwatch.models.diff import Diff, SubscriptionDiff
from tailwatch.models.fates import DeliveryFates, FatesPage, Resent, SinkFate
from tailwatch.models.insights import Exhibit, Insight, Model, Producer, Proposal, Skill, SourceQuery, Subject
from tailwatch.models.pauses import Pause
from tailwatch.models.queries import ApiWarning, CaughtUp, Explanation, Keepalive, Page, TimedDelivery
from tailwatch.models.records import Appended
from tailwatch.models.service import Capabilities
from tailwatch.models.subscriptions import Subscription
from tailwatch.models.why import Why
from tailwatch.pipeline.output.deliveries import Delivery
from tailwatch.pipeline.why.findings import Condition
from tailwatch.resume.descriptor import Descriptor

__all__ = [
    "AlertCounts", "AlertPage", "ApiError", "ApiWarning", "Appended", "Capabilities", "CaughtUp", "Client",
    "Condition", "Delivery", "DeliveryFates", "Descriptor", "Diff", "Exhibit", "Explanation", "FatesPage",
    "Insight", "Keepalive", "Model", "OpenAlert", "Page", "Pause", "Producer", "Proposal", "QueryWarning",
    "Resent", "SinkFate", "Skill", "SourceQuery", "Stream", "Subject", "Subscription", "SubscriptionDiff",
    "TimedDelivery", "Why",
]  # fmt: skip
