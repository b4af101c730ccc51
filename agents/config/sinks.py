"""The `[sinks.NAME]` tables that take deliveries."""

import base64
import binascii
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

from agents.config.alerts import Labels, ThrottleSettings
from agents.config.document import Table
from agents.config.endpoints import EndpointSettings
from agents.config.kinds import Duration, Listed, LocalPath, Name, Positive, Secret, Topic


class SinkSettings(Table):
    late: bool = False
    """Whether it also gets `late` deliveries."""
    principals: Annotated[list[str], Listed] = []
    """Who may name it in a subscription made through the API."""
    retry_for: Duration = "1d"  # type: ignore[assignment]
    max_backoff: Duration = "1m"  # type: ignore[assignment]
    throttle: ThrottleSettings | None = None
    """For each subscription."""
    paused: bool = False
    """Its deliveries wait, and are sent once this is false again."""
    labels: Labels = {}
    """Added to every alert, over the subscription's own."""


class KafkaSinkSettings(SinkSettings):
    type: Literal["kafka"]
    topic: Topic
    partitions: Positive = 1
    """If the worker has to create the topic."""


class FileSinkSettings(SinkSettings):
    type: Literal["file"]
    path: LocalPath


class InsightSinkSettings(SinkSettings):
    type: Literal["insight"]
    namespace: Name
    kind: Name
    statement: str = "{subscription}: {row}"
    subject_type: Name = "subscription"
    subject_id: str = "{subscription}"
    """Like `statement`, a template in which `{name}` is a key of the delivery's row."""
    confidence: Annotated[float, Field(ge=0, le=1)] = 1.0
    on: Annotated[list[Literal["row", "enter", "update", "leave", "ranking"]], Listed] = ["row", "enter"]
    allow_insight_dependencies: bool = False
    """Whether a subscription `from insights` may use it."""


def _signing_secret(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().removeprefix("whsec_")
    try:
        key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except (binascii.Error, ValueError):
        key = b""
    if not key:
        raise ValueError("a secret is whsec_ and then base64; try: echo whsec_$(openssl rand -base64 32)")
    return secret


def _one_or_more(value: Any) -> Any:
    """Not `Listed`, since an Apprise URL may hold commas."""
    return value if isinstance(value, list) else [value]


class WebhookSinkSettings(SinkSettings, EndpointSettings):
    type: Literal["webhook"]
    secret: Annotated[
        list[Annotated[Secret, AfterValidator(_signing_secret)]],
        BeforeValidator(_one_or_more),
        Field(min_length=1),
    ]
    """Each signs, so that a receiver can change over from one to the next."""


class AlertmanagerSinkSettings(SinkSettings, EndpointSettings):
    type: Literal["alertmanager"]
    resend: Duration = "1m"  # type: ignore[assignment]
    """How often firing alerts are sent again. They time out after four such periods."""
    event_lifetime: Duration = "5m"  # type: ignore[assignment]
    """How long an alert that has no end of its own, such as a pattern's match, is shown as firing."""


def _apprise_url(url: SecretStr) -> SecretStr:
    from agents.sinks.apprise_service import Service

    Service(url.get_secret_value(), 0)
    return url


class AppriseSinkSettings(SinkSettings):
    type: Literal["apprise"]
    urls: Annotated[
        list[Annotated[Secret, AfterValidator(_apprise_url)]],
        BeforeValidator(_one_or_more),
        Field(min_length=1),
    ]
    timeout: Duration = "15s"  # type: ignore[assignment]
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
