"""The `[sinks.NAME]` tables that take deliveries."""

import base64
import logging
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, SecretStr

from tailwatch.config.alerts import Labels, ThrottleSettings
from tailwatch.config.document import Table
from tailwatch.config.endpoints import EndpointSettings
from tailwatch.config.kinds import Duration, Listed, LocalPath, Name, Positive, Secret, Shorthand, Topic


class SinkSettings(Table):
    late: bool = False
    """Whether it also gets `late` deliveries."""
    principals: Annotated[list[str], Listed] = []
    """Who may name it in a subscription made through the API."""
    retry_for: Duration = "1d"  # type: ignore[assignment]
    """How long a delivery may fail before it is parked."""
    max_backoff: Duration = "1m"  # type: ignore[assignment]
    """The longest pause between attempts."""
    throttle: ThrottleSettings | None = None
    """Holds back what passes this rate, for each subscription."""
    paused: bool = False
    """Its deliveries wait, and are sent once this is false again."""
    labels: Labels = {}
    """Added to every alert, over the subscription's own."""


class KafkaSinkSettings(SinkSettings):
    type: Literal["kafka"]
    """Writes each delivery to a topic, as a CloudEvent."""
    topic: Topic
    """It may not be a source topic."""
    partitions: Positive = 1
    """If the worker has to create the topic."""


class FileSinkSettings(SinkSettings):
    type: Literal["file"]
    """Appends deliveries to a file, as JSON Lines."""
    path: LocalPath
    """The file, which may be rotated at any time."""


class InsightSinkSettings(SinkSettings):
    type: Literal["insight"]
    """Proposes an insight for each delivery."""
    namespace: Name
    """Of its insights. Rights go by namespace."""
    kind: Name
    """Of its insights."""
    statement: str = "{subscription}: {row}"
    """A template, in which `{name}` is a field of the delivery's row."""
    subject_type: Name = "subscription"
    """The type of what the insight is about."""
    subject_id: str = "{subscription}"
    """Its id, as a template."""
    confidence: Annotated[float, Field(ge=0, le=1)] = 1.0
    """Of its insights."""
    on: Annotated[list[Literal["row", "enter", "update", "leave", "ranking"]], Listed] = ["row", "enter"]
    """The kinds of delivery that it takes."""
    allow_insight_dependencies: bool = False
    """Whether a subscription `from insights` may use it."""


def _signing_secret(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().removeprefix("whsec_")
    try:
        key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise ValueError("a secret is whsec_ and then base64; try: echo whsec_$(openssl rand -base64 32)")
    return secret


def _one_or_more(value: Any) -> Any:
    """Not `Listed`, since an Apprise URL may hold commas."""
    return value if isinstance(value, list) else [value]


class WebhookSinkSettings(SinkSettings, EndpointSettings):
    type: Literal["webhook"]
    """Posts each delivery as a CloudEvent, signed by Standard Webhooks."""
    secret: Annotated[
        list[Annotated[Secret, AfterValidator(_signing_secret)]],
        Field(min_length=1),
        Shorthand(_one_or_more, form="item"),
    ]
    """`whsec_` and then base64. Each of a list signs, so that a receiver can change over."""


class AlertmanagerSinkSettings(SinkSettings, EndpointSettings):
    type: Literal["alertmanager"]
    """Fires and resolves alerts in Prometheus's Alertmanager."""
    resend: Duration = "1m"  # type: ignore[assignment]
    """How often firing alerts are sent again. They time out after four such periods."""
    event_lifetime: Duration = "15m"  # type: ignore[assignment]
    """How long an alert with no end of its own is firing. Keep it at three times `group_interval`."""


def _apprise_url(url: SecretStr) -> SecretStr:
    from apprise import Apprise

    logging.getLogger("apprise").propagate = False  # its warnings quote URLs, which hold credentials
    if Apprise.instantiate(url.get_secret_value()) is None:
        raise ValueError('Apprise does not know this URL; try it with: apprise -vv --dry-run "URL"')
    return url


class AppriseSinkSettings(SinkSettings):
    type: Literal["apprise"]
    """Sends messages to Slack, mail, PagerDuty and others."""
    urls: Annotated[
        list[Annotated[Secret, AfterValidator(_apprise_url)]],
        Field(min_length=1),
        Shorthand(_one_or_more, form="item"),
    ]
    """One Apprise URL or a list, each a secret."""
    timeout: Duration = "15s"  # type: ignore[assignment]
    """To connect, and to read."""
    updates: bool = False
    """Whether a change to the row of an alert that is firing makes a message too."""


AnySinkSettings = (
    KafkaSinkSettings
    | FileSinkSettings
    | InsightSinkSettings
    | WebhookSinkSettings
    | AlertmanagerSinkSettings
    | AppriseSinkSettings
)
