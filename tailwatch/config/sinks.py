"""The `[sinks.NAME]` tables that take deliveries."""

import base64
import logging
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, SecretStr

from tailwatch.config.absent import is_excused
from tailwatch.config.alerts import Labels, ThrottleSettings
from tailwatch.config.document import Table
from tailwatch.config.endpoints import EndpointSettings
from tailwatch.config.kinds import Duration, Listed, LocalPath, Name, Positive, Secret, Shorthand, Topic


class SinkSettings(Table):
    """The keys that every sink of deliveries has."""

    late: bool = False
    """Whether the sink also gets `late` deliveries."""
    principals: Annotated[list[str], Listed] = []
    """The principals who may use the sink in a subscription made through the API."""
    retry_for: Duration = "1d"  # type: ignore[assignment]
    """How long a delivery may fail before it is parked."""
    max_backoff: Duration = "1m"  # type: ignore[assignment]
    """The longest pause between attempts."""
    throttle: ThrottleSettings | None = None
    """Holds back messages above this rate, for each subscription."""
    paused: bool = False
    """While this is true, the sink's deliveries wait. They are sent once it is false."""
    labels: Labels = {}
    """Labels to add to every alert. They override the subscription's own."""

    def traits(self) -> dict[str, Any]:
        """The settings that decide what it is told, as JSON. None is a secret or depends on the machine."""
        return self.model_dump(include={"type", "labels", "late", "paused", "throttle"})


class KafkaSinkSettings(SinkSettings):
    """A sink that writes to a Kafka topic."""

    type: Literal["kafka"]
    """Writes each delivery to a topic, as a CloudEvent."""
    topic: Topic
    """The topic to write to. It may not be a source topic."""
    partitions: Positive = 1
    """The number of partitions, if the worker has to create the topic."""


class FileSinkSettings(SinkSettings):
    """A sink that writes to a file."""

    type: Literal["file"]
    """Appends deliveries to a file, as JSON Lines."""
    path: LocalPath
    """The file, which may be rotated at any time."""


class InsightSinkSettings(SinkSettings):
    """A sink that turns deliveries into insights."""

    type: Literal["insight"]
    """Proposes an insight for each delivery."""
    namespace: Name
    """The namespace of the insights, which decides who has rights to them."""
    kind: Name
    """The kind of the insights."""
    statement: str = "{subscription}: {row}"
    """The insight's text, as a template in which `{name}` is a field of the delivery's row."""
    subject_type: Name = "subscription"
    """The type of what the insight is about."""
    subject_id: str = "{subscription}"
    """The id of what the insight is about, as a template."""
    confidence: Annotated[float, Field(ge=0, le=1)] = 1.0
    """The confidence of the insights, from 0 to 1."""
    on: Annotated[list[Literal["row", "enter", "update", "leave", "ranking"]], Listed] = ["row", "enter"]
    """The kinds of delivery that become insights."""
    allow_insight_dependencies: bool = False
    """Whether a subscription `from insights` may use it."""


def _signing_secret(secret: SecretStr) -> SecretStr:
    if is_excused(secret):
        return secret
    text = secret.get_secret_value().removeprefix("whsec_")
    try:
        key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise ValueError("a secret is whsec_ and then base64; try: echo whsec_$(openssl rand -base64 32)")
    return secret


def _one_or_more(value: Any) -> Any:
    """Wrap one value in a list. Unlike `Listed`, this keeps the commas that an Apprise URL may hold."""
    return value if isinstance(value, list) else [value]


class WebhookSinkSettings(SinkSettings, EndpointSettings):
    """A sink that posts to a webhook."""

    type: Literal["webhook"]
    """Posts each delivery as a CloudEvent, signed by Standard Webhooks."""
    secret: Annotated[
        list[Annotated[Secret, AfterValidator(_signing_secret)]],
        Field(min_length=1),
        Shorthand(_one_or_more, form="item"),
    ]
    """The signing secret: `whsec_` and then base64. To rotate it, list several; each one signs."""


class AlertmanagerSinkSettings(SinkSettings, EndpointSettings):
    """A sink that posts to Alertmanager."""

    type: Literal["alertmanager"]
    """Fires and resolves alerts in Prometheus's Alertmanager."""
    resend: Duration = "1m"  # type: ignore[assignment]
    """How often firing alerts are sent again. They time out after four such periods."""
    event_lifetime: Duration = "15m"  # type: ignore[assignment]
    """How long an alert with no end of its own is firing. Keep it at three times `group_interval`."""


def _apprise_url(url: SecretStr) -> SecretStr:
    if is_excused(url):
        return url
    from apprise import Apprise

    logging.getLogger("apprise").propagate = False  # its warnings quote URLs, which hold credentials
    if Apprise.instantiate(url.get_secret_value()) is None:
        raise ValueError('Apprise does not know this URL; try it with: apprise -vv --dry-run "URL"')
    return url


class AppriseSinkSettings(SinkSettings):
    """A sink that notifies people through Apprise."""

    type: Literal["apprise"]
    """Sends messages to Slack, mail, PagerDuty and others."""
    urls: Annotated[
        list[Annotated[Secret, AfterValidator(_apprise_url)]],
        Field(min_length=1),
        Shorthand(_one_or_more, form="item"),
    ]
    """One Apprise URL or a list, each a secret."""
    timeout: Duration = "15s"  # type: ignore[assignment]
    """The time limit to connect, and again to read the answer."""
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
