"""A synchronous client for the HTTP API. Start with `Client`."""

from tailwatch.client.client import Client
from tailwatch.client.errors import ApiError, QueryWarning
from tailwatch.client.stream import Stream
from tailwatch.models.insights import Exhibit, Insight, Model, Producer, Proposal, Skill, SourceQuery, Subject
from tailwatch.models.queries import ApiWarning, CaughtUp, Explanation, Keepalive, Page, TimedDelivery
from tailwatch.models.records import Appended
from tailwatch.models.service import Capabilities
from tailwatch.models.subscriptions import Subscription
from tailwatch.models.why import Why
from tailwatch.pipeline.output.deliveries import Delivery
from tailwatch.resume.descriptor import Descriptor

__all__ = [
    "ApiError", "ApiWarning", "Appended", "Capabilities", "CaughtUp", "Client", "Delivery", "Descriptor",
    "Exhibit", "Explanation", "Insight", "Keepalive", "Model", "Page", "Producer", "Proposal", "QueryWarning",
    "Skill", "SourceQuery", "Stream", "Subject", "Subscription", "TimedDelivery", "Why",
]  # fmt: skip
