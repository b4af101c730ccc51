"""A synchronous client for the HTTP API."""

from tailwatch.client.client import Client
from tailwatch.client.errors import ApiError, QueryWarning
from tailwatch.client.insight_types import Exhibit, Insight, Proposal
from tailwatch.client.results import Appended, Capabilities, Caution, Explanation, Page, Subscription
from tailwatch.client.stream import CaughtUp, Keepalive, Stream
from tailwatch.pipeline.output.deliveries import Delivery
from tailwatch.resume.descriptor import Descriptor

__all__ = [
    "ApiError",
    "Appended",
    "Capabilities",
    "CaughtUp",
    "Caution",
    "Client",
    "Delivery",
    "Descriptor",
    "Exhibit",
    "Explanation",
    "Insight",
    "Keepalive",
    "Page",
    "Proposal",
    "QueryWarning",
    "Stream",
    "Subscription",
]
