"""Find the version of a rule that was in force at a moment, and compile it.

The entry that makes an incarnation also holds the one that it replaces. So the versions form a chain, which
reaches one version further back than the retained log.
"""

from typing import NamedTuple

from msgspec.structs import replace

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.ad_hoc.moments import Moment
from tailwatch.pipeline.language.programs.compiler import compile_query
from tailwatch.pipeline.language.programs.program import Clause, Program
from tailwatch.pipeline.language.syntax.limits import Limits
from tailwatch.pipeline.log.entries import Definition, JsonObject, Subscribe
from tailwatch.pipeline.log.reading import Log
from tailwatch.pipeline.subscriptions.warm_up import clock_at
from tailwatch.pipeline.why.terms import Terms


class Version(NamedTuple):
    """One incarnation of a subscription."""

    definition: Definition
    made: Subscribe | None
    """The entry that made it, unless retention has removed that."""

    def earlier(self, log: Log) -> "Version | None":
        """The version that this one replaced. What another principal had under the same name is none."""
        replaced = self.made.replaced if self.made else None
        is_edit = replaced is not None and replaced.principal == self.definition.principal
        return version_of(log, replaced) if replaced and is_edit else None

    def came_after(self, log: Log, moment: Moment, time: int) -> bool:
        """An edit is stamped with the tick before it, so within one tick the wall clock decides."""
        made = self.made
        if made is None:
            return False
        return made.global_seq > moment.position or (
            made.written_at > time and made.stamp == clock_at(log, moment.position)
        )

    def beginning(self, log: Log) -> Moment | None:
        """Where it began to deliver, or None if that is not after the beginning of the retained log."""
        start, made = self.definition.start, self.made
        if start == "now" and made and self.definition.created_at <= made.stamp:
            begun = Moment(made.global_seq, made.stamp)
        elif start == "earliest" or (start == "now" and made is None):
            return None
        else:
            time = self.definition.created_at if start == "now" else start
            begun = Moment(log.position_at(time), time - 1)
        return begun if begun.position > log.earliest or not log.earliest else None


class Rule(NamedTuple):
    """A version, compiled together with its terms."""

    version: Version
    program: Program
    terms: Terms


def version_of(log: Log, definition: Definition) -> Version:
    is_retained = log.floor < definition.made_at <= log.head.global_seq
    entry = log.entry(definition.made_at) if is_retained else None
    return Version(definition, entry if type(entry) is Subscribe else None)


def compile_rule(
    version: Version, secrets: JsonObject, grants: Grants, limits: Limits, shows_parameters: bool = True
) -> Rule:
    """The program is never shared with a running subscription, since its terms add to what it keeps."""
    definition, clauses = version.definition, list[Clause]()
    program = compile_query(
        definition.query,
        definition.parameters | secrets,
        sees_everything=grants.everything,
        limits=replace(limits, query_bytes=len(definition.query.encode())),
        secrets=secrets,
        clauses=clauses,
    )
    return Rule(version, program, Terms(clauses, secrets, shows_parameters))
