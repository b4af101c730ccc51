"""The answer that says why a rule did or did not fire for a resource."""

from tailwatch.models.fates import DeliveryFates
from tailwatch.pipeline.why.findings import Finding, Part


class ExplainedRule(Part, kw_only=True):
    """The version of a subscription that is explained."""

    sessionql: str
    shape: str
    version: str
    """It is `current`, `earlier` (it has been edited since), or `later` (no version is known from then)."""


class Why(Finding, kw_only=True):
    """What a subscription made of a resource at one time."""

    subscription: str
    as_of: str
    """The time that is explained, by the log's clock."""
    rule: ExplainedRule
    deliveries: list[DeliveryFates] | None
    """The latest about the resource or its group, newest first. Null if their worker does not answer."""
    others: list[Finding] = []
    """The resources of other sources that have the same id."""
