"""Check the configured subscriptions, each under its principal's grants."""

from collections.abc import Iterator
from typing import NamedTuple

from tailwatch.config.policy import Policy
from tailwatch.config.rules import Configured
from tailwatch.config.settings import Settings, SubscriptionsFile
from tailwatch.config.sinks import InsightSinkSettings
from tailwatch.pipeline.access.grants import EVERYTHING, NOTHING, Grants
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.insights.loops import refuse_loops
from tailwatch.pipeline.language.programs.compiler import shared_program
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.language.syntax.limits import Limits
from tailwatch.pipeline.language.syntax.printer import print_plan
from tailwatch.pipeline.log.entries import Definition
from tailwatch.pipeline.log.pauses import check_labels


class Checked(NamedTuple):
    """A configured subscription that has compiled: its definition, and its program."""

    definition: Definition
    program: Program


def check_each(
    file: SubscriptionsFile, policy: Policy | None, strict: bool
) -> Iterator[Checked | TailwatchError]:
    """Yield each subscription, or its error.

    Without a policy, subscriptions see everything. If `strict`, one that names a principal is then an error.
    """
    limits = file.limits.for_queries()
    feeding = {}
    asks_kessel = isinstance(file, Settings) and file.kessel is not None
    for each in file.configured():
        principal = each.principal(needs_one=asks_kessel or policy is not None)
        try:
            if asks_kessel:
                checked = check_one(each, principal, _grants_before_asking_kessel(principal, policy), limits)
            else:
                checked = check_one(each, principal, _grants(principal, policy, strict), limits)
            if isinstance(file, Settings):
                _check_pauses(checked.definition, file)
                feeding[each.name] = checked.program, _namespaces_written(checked, file)
            yield checked
        except TailwatchError as error:
            in_file = f"{each.settings.file}: " if each.settings.file else ""
            error.message = f"{in_file}subscription {each.name}: {error.message}"
            yield error
    try:
        refuse_loops(feeding)
    except TailwatchError as error:
        yield error


def check_all(file: SubscriptionsFile, policy: Policy | None, strict: bool) -> list[Checked]:
    checked = []
    for outcome in check_each(file, policy, strict):
        if isinstance(outcome, TailwatchError):
            raise outcome
        checked.append(outcome)
    return checked


def load_policy(settings: Settings) -> Policy | None:
    return Policy.load(settings.policy) if settings.policy else None


def configured_definitions(settings: Settings) -> list[Definition]:
    return [checked.definition for checked in check_all(settings, load_policy(settings), strict=True)]


def _grants(principal: str | None, policy: Policy | None, strict: bool) -> Grants:
    if policy is None:
        if strict and principal is not None:
            message = f'there is no policy to say what {principal!r} may see; set policy = "policy.toml"'
            raise TailwatchError("permission_denied", message)
        return EVERYTHING
    if principal is None:
        raise TailwatchError("permission_denied", "there is a policy, so it needs a principal")
    return policy.grants(principal)


def _grants_before_asking_kessel(principal: str | None, policy: Policy | None) -> Grants:
    if principal is None:
        raise TailwatchError("permission_denied", "Kessel is the authorizer, so it needs a principal")
    return EVERYTHING if policy and policy.sees_everything(principal) else NOTHING


def _check_pauses(definition: Definition, settings: Settings) -> None:
    of_sinks = [name for sink in definition.sinks for name in settings.sinks[sink].labels]
    for pause in definition.configured_pauses:
        check_labels(pause.labels, [*(definition.alert.labels if definition.alert else ()), *of_sinks])


def _namespaces_written(checked: Checked, settings: Settings) -> list[str]:
    sinks = {name: settings.sinks[name] for name in checked.definition.sinks}
    of_insights = {name: sink for name, sink in sinks.items() if isinstance(sink, InsightSinkSettings)}
    for name, sink in of_insights.items():
        if checked.program.plan.source == "insights" and not sink.allow_insight_dependencies:
            message = (
                f"it makes insights from insights, so sinks.{name} must say allow_insight_dependencies = true"
            )
            raise TailwatchError("invalid_insight", message)
    return [sink.namespace for sink in of_insights.values()]


def check_one(configured: Configured, principal: str | None, grants: Grants, limits: Limits) -> Checked:
    settings, alert = configured.settings, configured.settings.alert
    program = shared_program(settings.query, settings.parameters, grants.everything, limits)
    # The definition is canonical, so that a new comment or an unused parameter does not restart it.
    used = {name: settings.parameters[name] for name in program.parameter_types}
    sinks = tuple(dict.fromkeys(settings.sinks))
    if alert and configured.team and "team" not in program.columns:
        alert = alert.naming(configured.team)
    definition = Definition(
        configured.name,
        principal,
        print_plan(program.plan),
        used,
        settings.start,
        sinks,
        grants,
        alert=alert.for_query(program) if alert else None,
        paused=settings.paused,
        configured_pauses=tuple(each.period() for each in settings.pauses),
    )
    return Checked(definition, program)
