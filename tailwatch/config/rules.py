"""The `[subscriptions.NAME]` and `[teams.NAME]` tables.

A table with `teams` is one rule written for several teams. It stands for one subscription each, named
`NAME-TEAM`. They all have the same query text: the team's name reaches it only as the parameter `$team`.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, Field, PrivateAttr, model_validator

from tailwatch.config.alerts import AlertSettings, Labels
from tailwatch.config.document import Table
from tailwatch.config.kinds import (
    MAX_NAME,
    Listed,
    Name,
    ParameterValue,
    Shorthand,
    Start,
    Timestamp,
    split_list,
)
from tailwatch.pipeline.basics.errors import did_you_mean
from tailwatch.pipeline.log.pauses import PausePeriod


def _team_name(name: str) -> str:
    if {"{", "}"} & set(name):
        raise ValueError("a team's name has no braces, which an alert would read as a field")
    return name


def _by_name(teams: Any) -> Any:
    """Read a list of names as a table of teams that change nothing."""
    teams = split_list(teams)
    if not isinstance(teams, list):
        return teams
    if not all(isinstance(each, str) for each in teams):
        raise ValueError("write a list of names in quotes, or a table with a table for each team")
    return {name: {} for name in teams}


TeamName = Annotated[Name, AfterValidator(_team_name)]


class TeamSettings(Table):
    """What differs from team to team, in the rules that are written for several."""

    principal: str | None = None
    """Whose grants apply. By default the rule's principal, or else the one with the team's name."""
    sinks: Annotated[list[str], Listed] = []
    """Sinks that get the team's deliveries, besides the rule's own."""
    parameters: dict[str, ParameterValue] = {}
    """Values that replace the rule's own."""
    labels: Labels = {}
    """Labels for the team's alerts. They override the rule's own."""
    paused: bool = False
    """Whether the team's messages to its sinks are held back."""


class PauseSettings(Table):
    """A maintenance window: a pause for a set time, and perhaps for only some alerts."""

    start: Timestamp | None = Field(None, alias="from")
    """When it begins. By default, at once."""
    until: Timestamp
    """When it ends."""
    labels: dict[str, str] = {}
    """It covers only the alerts that have all of these."""
    comment: str | None = None
    """Why the alerts are paused."""

    def period(self) -> PausePeriod:
        return PausePeriod(self.start or 0, self.until, self.labels, comment=self.comment, configured=True)

    @model_validator(mode="after")
    def _ends_after_it_begins(self) -> Self:
        if self.start and self.until <= self.start:
            raise ValueError("until must be later than from")
        return self


class SubscriptionSettings(Table):
    """A durable subscription that the configuration defines, or with `teams` one for each team."""

    principal: str | None = None
    """The principal whose grants apply. It is required with a policy, and refused without one."""
    query: str
    """What to deliver, in the query language."""
    parameters: dict[str, ParameterValue] = {}
    """A value for each `$name` in the query."""
    start: Start = "now"
    """`now`, `earliest`, or a timestamp with a zone. History is sent to the sinks too."""
    sinks: Annotated[list[str], Listed] = []
    """The names of the sinks that get the deliveries."""
    alert: AlertSettings | None = None
    """How the deliveries are worded as alerts. `{name}` stands for a field of the row."""
    paused: bool = False
    """Whether the subscription's messages to its sinks are held back."""
    pauses: list[PauseSettings] = []
    """Maintenance windows, during which its messages to its sinks are held back."""
    teams: (
        Annotated[dict[TeamName, TeamSettings], Field(min_length=1), Shorthand(_by_name, form="names")] | None
    ) = None
    """Makes a subscription NAME-TEAM for each team: a list of names, or a table of what differs for each."""
    _file: Path | None = PrivateAttr(None)

    @property
    def file(self) -> Path | None:
        """The included file that defines it, or None if the configuration itself does."""
        return self._file

    def note_file(self, path: Path) -> None:
        self._file = path


class Configured(NamedTuple):
    """One subscription of the configuration. If it is a team's, its settings have the team's merged in."""

    name: str
    settings: SubscriptionSettings
    rule: str
    """The name of the table that it comes from."""
    team: str | None = None

    def principal(self, needs_one: bool) -> str | None:
        return self.team if self.settings.principal is None and needs_one else self.settings.principal

    @property
    def place(self) -> str:
        """Where it is written, for an error."""
        key = f"subscriptions.{self.rule}" + (f" for the team {self.team}" if self.team else "")
        return f"{key} in {self.settings.file}" if self.settings.file else key


def expand(rules: Mapping[str, SubscriptionSettings], teams: Mapping[str, TeamSettings]) -> list[Configured]:
    """List the subscriptions that the tables stand for. A fault is a ValueError, as in a validator."""
    found: dict[str, Configured] = {}
    for name, rule in rules.items():
        for team, own in (rule.teams or {"": TeamSettings()}).items():
            each = Configured(name, rule, name)
            if team:
                merged = _for_team(rule, team, teams.get(team) or TeamSettings(), own)
                each = Configured(f"{name}-{team}", merged, name, team)
                if teams and team not in teams and not own.model_fields_set:
                    raise ValueError(f"{each.place}: there is no [teams.{team}]{did_you_mean(team, teams)}")
            if len(each.name) > MAX_NAME:
                raise ValueError(f"{each.place}: the two names together have over {MAX_NAME} characters")
            if found.setdefault(each.name, each) is not each:
                places = f"by {found[each.name].place} and by {each.place}"
                raise ValueError(f"the subscription {each.name} is defined twice: {places}")
    return list(found.values())


def _for_team(rule: SubscriptionSettings, team: str, *layers: TeamSettings) -> SubscriptionSettings:
    alert = rule.alert or AlertSettings()
    # The tag keeps a name such as "5m" from being read as a duration.
    parameters, labels = {"team": {"string": team}} | rule.parameters, {"team": team} | alert.labels
    principal, sinks, paused = rule.principal, rule.sinks, rule.paused
    for layer in layers:
        principal = principal if layer.principal is None else layer.principal
        parameters, labels = parameters | layer.parameters, labels | layer.labels
        sinks, paused = sinks + layer.sinks, paused or layer.paused
    changed = {"principal": principal, "parameters": parameters, "sinks": sinks, "paused": paused}
    return rule.model_copy(
        update=changed | {"alert": alert.model_copy(update={"labels": labels}), "teams": None}
    )
