"""A subscription's `alert` table, in the configuration and in the API."""

from typing import Annotated, Self
from urllib.parse import quote

from pydantic import AfterValidator, Field

from tailwatch.config.document import Table
from tailwatch.config.endpoints import http_url
from tailwatch.config.kinds import Duration, Whole
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.alerts import DEFAULT_SEVERITY, SEVERITY, Alerting, Throttle
from tailwatch.pipeline.output.templates import check_template, with_fields_as

OWN_LABELS = ("alertname", "alert_key", "key", "principal", "severity")
_MAX_MESSAGES = 1000


def _not_reserved(labels: dict[str, str]) -> dict[str, str]:
    if taken := [name for name in labels if name in OWN_LABELS or name.startswith("__")]:
        raise ValueError(f"the label {taken[0]} is reserved")
    return labels


def _severity(template: str) -> str:
    if not SEVERITY.fullmatch(with_fields_as(template, "x")):
        raise ValueError('write one word of up to 32 characters, such as "critical", or a field: "{level}"')
    return template


def _runbook(template: str) -> str:
    http_url(with_fields_as(template, "1"))
    return template


Template = Annotated[str, Field(min_length=1, max_length=4096)]
Labels = Annotated[
    dict[Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,63}$")], Template],
    Field(max_length=32),
    AfterValidator(_not_reserved),
]


class ThrottleSettings(Table):
    """A rate limit on the messages to a sink."""

    messages: Annotated[int, Field(gt=0, le=_MAX_MESSAGES), Whole] = 1
    """The most messages that are sent in any period of `per`."""
    per: Duration
    """The period over which messages are counted."""

    def throttle(self) -> Throttle:
        return Throttle(self.messages, self.per)


class AlertSettings(Table):
    """How deliveries are worded as alerts. In texts and labels, `{name}` is a field of the row."""

    severity: Annotated[Template, AfterValidator(_severity)] = DEFAULT_SEVERITY
    """One word, such as `critical`. If a field's value is not one word, `warning` is used."""
    summary: Template | None = None
    """The alert's one-line title. By default, the subscription's name and the view's key."""
    description: Template | None = None
    """The alert's text. By default, the row's first 20 fields."""
    labels: Labels = {}
    """Labels for routing. `alertname`, `alert_key`, `key`, `principal` and `severity` are reserved."""
    runbook: Annotated[str, Field(max_length=2048), AfterValidator(_runbook)] | None = None
    """An http or https URL. The values of fields are percent-encoded."""
    throttle: ThrottleSettings | None = None
    """Holds back messages above this rate, for each sink. Resolves are always sent."""
    snapshot: bool = True
    """Whether a view fires for what is already in it when it starts, or when it gains a sink."""

    def naming(self, team: str) -> Self:
        """Write a team's name in place of `{team}`."""
        texts = {name: getattr(self, name) for name in ("severity", "summary", "description")}
        changed = {name: text and text.replace("{team}", team) for name, text in texts.items()}
        changed["labels"] = {name: text.replace("{team}", team) for name, text in self.labels.items()}
        changed["runbook"] = self.runbook and self.runbook.replace("{team}", quote(team, safe=""))
        return self.model_copy(update=changed)

    def for_query(self, program: Program) -> Alerting:
        # A ranking is a list of rows, and has no fields of its own.
        columns = () if program.shape in ("top-n", "ranked-view") else program.columns
        templates = {name: getattr(self, name) for name in ("severity", "summary", "description", "runbook")}
        for where, template in (templates | {f"labels.{k}": v for k, v in self.labels.items()}).items():
            check_template(template or "", columns, f"alert.{where}")
        throttle = self.throttle.throttle() if self.throttle else None
        return Alerting(
            self.severity, self.summary, self.description, self.labels, self.runbook, throttle, self.snapshot
        )
