"""Principals with rights on insights, and a proposal, for the tests of the API's clients."""

from uuid import uuid4

from tailwatch.client import Client
from tests.support.records import change

_PROD = 'grants = [{ workspace = "prod" }]\n'
RIGHTS = {
    "agent": _PROD + 'actor = "agent"\ninsights = { read = ["security"], write = ["security"] }',
    "alice": _PROD + 'insights = { read = ["security"], write = ["security"], review = ["security"] }',
    "bob": 'grants = [{ workspace = "staging" }]\ninsights = { read = ["security"], write = ["security"] }',
}


def client_of(site, principal):
    return Client(site.urls, f"{principal}-token")


def new_event(site, data=None):
    event_id = str(uuid4())
    site.send(change(event_id, data, id=event_id))
    return event_id


def proposal(kind, *event_ids, **changed):
    return {
        "namespace": "security",
        "kind": kind,
        "subject": {"type": "workspace", "id": "prod"},
        "statement": "Hosts were deleted.",
        "confidence": 0.9,
        "evidenceEventIds": list(event_ids),
        "sourceQuery": {"queryHash": "abc"},
        "producer": {"skill": {"name": "triage", "version": "1"}, "redactionPolicyHash": "none"},
    } | changed
