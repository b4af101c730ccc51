"""A subscription's `alert` table, in the configuration and in the API."""

from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field

from agents.config.document import Table
from agents.config.endpoints import http_url
from agents.config.kinds import Duration, Positive
from pipeline.alerts import Alerting, Throttle
from pipeline.language.program import Program
from pipeline.templates import check_template

OWN_LABELS = ("alertname", "alert_key", "key", "principal", "severity")
_MAX_MESSAGES = 1000


def _not_reserved(labels: dict[str, str]) -> dict[str, str]:
    if taken := [name for name in labels if name in OWN_LABELS or name.startswith("__")]:
        raise ValueError(f"the label {taken[0]} is reserved")
    return labels


Template = Annotated[str, Field(min_length=1, max_length=4096)]
Labels = Annotated[
    dict[Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,63}$")], Template],
    Field(max_length=32),
    AfterValidator(_not_reserved),
]


class ThrottleSettings(Table):
    messages: Annotated[Positive, Field(le=_MAX_MESSAGES)] = 1
    per: Duration

    def throttle(self) -> Throttle:
        return Throttle(self.messages, self.per)


class AlertSettings(Table):
    """In `summary`, `description` and the labels' values, `{name}` stands for a field of the row."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    severity: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,32}$")] = "warning"
    summary: Template | None = None
    description: Template | None = None
    labels: Labels = {}
    runbook: Annotated[str, Field(max_length=2048), AfterValidator(http_url)] | None = None
    throttle: ThrottleSettings | None = None
    snapshot: bool = False
    """Whether a view that starts now also fires for what is already in it."""

    def for_query(self, program: Program) -> Alerting:
        # A ranking is a list of rows, and has no fields of its own.
        columns = () if program.shape in ("top-n", "ranked-view") else program.columns
        templates = {"summary": self.summary, "description": self.description}
        for where, template in (templates | {f"labels.{k}": v for k, v in self.labels.items()}).items():
            check_template(template or "", columns, f"alert.{where}")
        throttle = self.throttle.throttle() if self.throttle else None
        return Alerting(
            self.severity, self.summary, self.description, self.labels, self.runbook, throttle, self.snapshot
        )
