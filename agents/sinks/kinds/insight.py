"""Turn deliveries into proposed insights, with the events that caused them as evidence.

An insight that is made from a firing alert names that alert, and becomes `resolved` when the alert does.
"""

import logging
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any, Protocol
from uuid import uuid4

from msgspec.structs import replace

from tailwatch.agents.sinks.base import PassedOver, Sink
from tailwatch.agents.sinks.context import SinkNode, SinkShard
from tailwatch.agents.sinks.text.wording import template_fields
from tailwatch.config.sinks import InsightSinkSettings
from tailwatch.models.insights import MAX_NAME, MAX_STATEMENT
from tailwatch.pipeline.access.grants import NOTHING, Grants
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.language.programs.hashing import query_hash
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.log.alerts import Alerting
from tailwatch.pipeline.log.entries import Answer, Definition, read_cause
from tailwatch.pipeline.output.deliveries import decode_delivery, lacks_a_partner, sight_of
from tailwatch.pipeline.output.templates import fill
from tailwatch.pipeline.sequencing.insights import Author, Propose, Resolve
from tailwatch.pipeline.shards.member import program_of
from tailwatch.pipeline.shards.shard import shard_of
from tailwatch.tables.shards.sink_ledger import Fate, Outgoing

_COMMANDS_AT_ONCE = 200
_BY_READER = ("globalSeq", "supersedes")
"""The fields that are null for some of those who may see their event or insight."""
log = logging.getLogger(__name__)


class InsightHost(Protocol):
    """What this sink needs of its host, which sends the proposals to the sequencer."""

    @property
    def node(self) -> SinkNode: ...
    @property
    def shards(self) -> Mapping[int, SinkShard]: ...
    async def execute_all(self, commands: Sequence[Propose | Resolve]) -> list[Answer]: ...


class InsightSink(Sink):
    """Proposes an insight for each delivery. Its id comes from the delivery's, so a repeat adds none."""

    host: InsightHost
    follows_alerts = True

    def __init__(self, name: str, settings: InsightSinkSettings) -> None:
        super().__init__(settings)
        self._name, self._settings = name, settings
        self._skill = {"name": "tailwatch-subscription", "version": version("tailwatch")}

    def takes_snapshot(self, asked: Alerting | None) -> bool:
        """An insight needs an event as its evidence, and a snapshot has none."""
        return False

    async def send(self, outgoing: Sequence[Outgoing]) -> PassedOver:
        compiled: dict[str, tuple[Program, str]] = {}
        commands: list[tuple[Outgoing, Propose | Resolve]] = []
        passed_over: list[tuple[Outgoing, Fate]] = []
        for each in outgoing:
            if resolves := each.kind == "leave" and bool(each.fired_by):
                commands.append((each, self._resolve(each)))
            made = self._propose(each, compiled) if each.kind in self._settings.on else Fate("not_taken")
            if isinstance(made, Propose):
                commands.append((each, made))
            elif made and not resolves:
                passed_over.append((each, made))
        while commands:
            some, commands = commands[:_COMMANDS_AT_ONCE], commands[_COMMANDS_AT_ONCE:]
            answers = await self.host.execute_all([command for _, command in some])
            for (each, command), answer in zip(some, answers, strict=True):
                if answer.code:
                    log.error("sink %r could not propose an insight: %s", self._name, answer.message)
                    passed_over.append((each, Fate("no_insight", cause=answer.message)))
                elif isinstance(command, Resolve) and answer.count:
                    commands.append((each, replace(command, id=uuid4().hex, before=answer.count)))
        return passed_over

    def _resolve(self, leave: Outgoing) -> Resolve:
        """The reason quotes nothing of the row, which the insight's readers may not be allowed to see."""
        delivery = decode_delivery(leave.delivery)
        why = f": {delivery.message}" if delivery.code == "ended" else ""
        reason = f"its alert was resolved by the delivery {delivery.delivery_id}{why}"
        return Resolve(uuid4().hex, self._author(leave, NOTHING), self._alert_of(leave), reason)

    def _alert_of(self, outgoing: Outgoing) -> str:
        """If a row leaves its view and comes back, that is a new alert, whose insights stay as they are."""
        return f"{self._name} {outgoing.fired_by}"

    def _author(self, outgoing: Outgoing, grants: Grants) -> Author:
        actor = {"type": "system", "id": f"subscription:{outgoing.subscription}"}
        return Author(actor, grants, frozenset({self._settings.namespace}), frozenset())

    def _propose(self, outgoing: Outgoing, compiled: dict[str, tuple[Program, str]]) -> Propose | Fate | None:
        """The command, or why there is none. It is None if the insight exists already."""
        settings, node = self._settings, self.host.node
        definition = node.replica.definitions.get(outgoing.key)
        if not outgoing.causes or definition is None or definition.incarnation != outgoing.incarnation:
            cause = "no event that its principal may see caused it, or its subscription is gone"
            return self._pass_over(outgoing, cause)
        if definition.incarnation not in compiled:
            try:
                compiled[definition.incarnation] = self._compile(definition)
            except TailwatchError as error:  # raising would block the sink's other subscriptions
                return self._pass_over(outgoing, error.message)
        program, digest = compiled[definition.incarnation]
        delivery, of_insights = decode_delivery(outgoing.delivery), program.plan.source == "insights"
        fields = template_fields(outgoing.subscription, delivery)
        store = self.host.shards[shard_of(outgoing.key, node.settings.shards)].store
        grants = store.grants(outgoing.grants)
        assert grants is not None
        # An aggregate rests on more events than its sample, so its readers need all of its grants.
        # So does a lookup that has found nothing, since it has looked everywhere.
        rests_on_one = program.shape in ("filter", "view") and not of_insights
        rests_on_one = rests_on_one and not lacks_a_partner(outgoing.shown or ())
        sight = sight_of(outgoing.shown) if rests_on_one and outgoing.shown else grants
        if of_insights:
            fields = _for_any_reader(fields)
        causes = [] if of_insights else [read_cause(each) for each in outgoing.causes]
        proposal = {
            "namespace": settings.namespace,
            "kind": settings.kind,
            "subject": {
                "type": settings.subject_type,
                "id": fill(settings.subject_id, fields)[:MAX_NAME],
            },
            "statement": fill(settings.statement, fields)[:MAX_STATEMENT],
            "confidence": settings.confidence,
            "evidenceEventIds": [event_id for event_id, _ in causes],
            "sourceQuery": {"queryHash": digest, "sessionql": definition.query},
            "producer": {"skill": self._skill, "redactionPolicyHash": grants.digest().hex()},
            "dependsOn": list(dict.fromkeys(outgoing.causes)) if of_insights else [],
            "supersedes": None,
        }
        insight_id = node.insight_id(f"sink {self._name}", delivery.delivery_id)
        if node.replica.insights.revision(insight_id, 1):
            return None
        # A row made from one insight needs only access to that, which its dependency already requires.
        needs = sight if of_insights else replace(sight, namespaces=frozenset())
        if of_insights and program.shape == "filter":
            needs = NOTHING
        if any(name in definition.query for name in _BY_READER):
            needs = grants
        alert = self._alert_of(outgoing) if outgoing.kind in ("enter", "update") else None
        author = self._author(outgoing, grants)
        return Propose(uuid4().hex, author, insight_id, proposal, needs, [seq for _, seq in causes], alert)

    def _pass_over(self, outgoing: Outgoing, cause: str) -> Fate:
        message = "sink %r proposes nothing for a delivery of %r: %s"
        log.warning(message, self._name, outgoing.subscription, cause)
        return Fate("no_insight", cause=cause)

    def _compile(self, definition: Definition) -> tuple[Program, str]:
        node = self.host.node
        secrets = node.unseal(definition) if definition.sealed else {}
        program = program_of(definition, secrets, node.settings.limits.for_queries())
        key = node.keyring.hash_key if secrets else b""
        return program, query_hash(program, definition.parameters | secrets, definition.grants, key)


def _for_any_reader(value: Any) -> Any:
    """Remove the fields that differ by reader, since a statement cannot be masked afterwards."""
    if isinstance(value, list):
        return [_for_any_reader(each) for each in value]
    if not isinstance(value, dict):
        return value
    if "insightVersion" in value:
        return value | dict.fromkeys(_BY_READER)
    return {key: _for_any_reader(each) for key, each in value.items()}
