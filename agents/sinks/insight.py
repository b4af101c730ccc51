"""Turn deliveries into proposed insights, with the events that caused them as evidence."""

import logging
import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import msgspec
from msgspec.structs import replace

from agents.config.sinks import InsightSinkSettings
from agents.sinks.base import Outgoing
from pipeline.access import NOTHING
from pipeline.deliveries import Delivery
from pipeline.entries import Definition
from pipeline.insights.ledger import Author, Propose
from pipeline.language.compiler import compile_query
from pipeline.language.hashing import query_hash
from pipeline.language.program import Program

if TYPE_CHECKING:
    from agents.host.base import Host

MAX_STATEMENT = 16_384
MAX_NAME = 256
_COMMANDS_AT_ONCE = 200
_FIELD = re.compile(r"\{([^{}]+)\}")
_BY_READER = ("globalSeq", "supersedes")
"""The fields that are null for some of those who may see their event or insight."""
_decode = msgspec.json.Decoder(Delivery).decode
log = logging.getLogger(__name__)


class InsightSink:
    """An insight's id comes from its delivery's, so a redelivery makes no second one."""

    wants_late = False
    host: "Host"

    def __init__(self, name: str, settings: InsightSinkSettings) -> None:
        self._name, self._settings = name, settings
        self._skill = {"name": "tailwatch-subscription", "version": version("tailwatch")}

    async def send(self, outgoing: Sequence[Outgoing]) -> None:
        compiled: dict[str, tuple[Program, str]] = {}
        wanted = (each for each in outgoing if each.kind in self._settings.on)
        proposals = [proposal for each in wanted if (proposal := self._propose(each, compiled))]
        for at in range(0, len(proposals), _COMMANDS_AT_ONCE):
            for answer in await self.host.execute_all(proposals[at : at + _COMMANDS_AT_ONCE]):
                if answer.code:
                    log.error("sink %r could not propose an insight: %s", self._name, answer.message)

    async def close(self) -> None:
        pass

    def _propose(self, outgoing: Outgoing, compiled: dict[str, tuple[Program, str]]) -> Propose | None:
        settings, node, origin = self._settings, self.host.node, outgoing.origin
        definition = node.replica.definitions.get(origin.key) if origin else None
        if (
            origin is None
            or not origin.causes
            or definition is None
            or definition.incarnation != origin.incarnation
        ):
            cause = "no event that its principal may see caused it, or its subscription is gone"
            log.warning(
                "sink %r proposes nothing for a delivery of %r: %s", self._name, outgoing.subscription, cause
            )
            return None
        if definition.incarnation not in compiled:
            compiled[definition.incarnation] = self._compile(definition)
        program, digest = compiled[definition.incarnation]
        delivery, of_insights = _decode(outgoing.delivery), program.plan.source == "insights"
        fields = {"subscription": outgoing.subscription, "kind": delivery.kind, "key": delivery.key}
        fields |= {"row": delivery.row or delivery.rows, **(delivery.row or {})}
        if of_insights:
            fields = _for_any_reader(fields)
        proposal = {
            "namespace": settings.namespace,
            "kind": settings.kind,
            "subject": {"type": settings.subject_type, "id": _fill(settings.subject_id, fields)[:MAX_NAME]},
            "statement": _fill(settings.statement, fields)[:MAX_STATEMENT],
            "confidence": settings.confidence,
            "evidenceEventIds": [] if of_insights else list(origin.causes),
            "sourceQuery": {"queryHash": digest, "sessionql": definition.query},
            "producer": {"skill": self._skill, "redactionPolicyHash": origin.grants.digest().hex()},
            "dependsOn": list(dict.fromkeys(origin.causes)) if of_insights else [],
            "supersedes": None,
        }
        actor = {"type": "system", "id": f"subscription:{outgoing.subscription}"}
        author = Author(actor, origin.grants, frozenset({settings.namespace}), frozenset())
        insight_id = node.insight_id(f"sink {self._name}", delivery.delivery_id)
        if node.replica.insights.revision(insight_id, 1):
            return None
        # A row made from one insight needs only sight of that, which its dependency already asks for.
        needs = origin.needs if of_insights else replace(origin.needs, namespaces=frozenset())
        if of_insights and program.shape == "filter":
            needs = NOTHING
        if any(name in definition.query for name in _BY_READER):
            needs = origin.grants
        return Propose(uuid4().hex, author, insight_id, proposal, needs)

    def _compile(self, definition: Definition) -> tuple[Program, str]:
        node = self.host.node
        secrets = node.unseal(definition) if definition.sealed else {}
        parameters = definition.parameters | secrets
        program = compile_query(definition.query, parameters, limits=node.settings.limits.for_queries())
        return program, query_hash(
            program, parameters, definition.grants, node.keyring.hash_key if secrets else b""
        )


def _for_any_reader(value: Any) -> Any:
    """Once an insight has been written into a statement, it can no longer be masked for each reader."""
    if isinstance(value, list):
        return [_for_any_reader(each) for each in value]
    if not isinstance(value, dict):
        return value
    if "insightVersion" in value:
        return value | dict.fromkeys(_BY_READER)
    return {key: _for_any_reader(each) for key, each in value.items()}


def _fill(template: str, fields: dict[str, Any]) -> str:
    """One pass, so that a brace in a resource's own text stays text."""

    def text(match: re.Match[str]) -> str:
        value = fields.get(match[1], match[0])
        return value if isinstance(value, str) else msgspec.json.encode(value).decode()

    return _FIELD.sub(text, template)
