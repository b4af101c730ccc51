"""The query hash identifies a plan together with its parameters and the grants under which it runs.

Stored cursors and insights depend on it, so the hash of an existing query must never change.
"""

import hmac
import json
from collections import Counter
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.basics.values import to_json
from tailwatch.pipeline.language.expressions.parameters import Parameters
from tailwatch.pipeline.language.json_plan.query_ir import Mode, plan_to_json
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.language.syntax.plan import Parameter, parameter_uses


def query_hash(
    program: Program,
    parameters: Mapping[str, Any],
    grants: Grants,
    key: bytes = b"",
    mode: Mode = "subscription",
) -> str:
    """Give a `key` if a parameter is secret. Without one, whoever sees the hash can test guesses at its
    value.
    """
    content = {
        "plan": plan_to_json(program.plan, program.parameter_types, mode),
        "parameters": _typed_values(program, parameters),
        "grants": grants.digest().hex(),
    }
    canonical = json.dumps(content, sort_keys=True, separators=(",", ":")).encode()
    return (hmac.new(key, canonical, sha256) if key else sha256(canonical)).hexdigest()


def _typed_values(program: Program, given: Mapping[str, Any]) -> dict[str, list[Any]]:
    parameters, values = Parameters(given), {}
    for name, uses in Counter(parameter_uses(program.plan)).items():
        kind, bound = program.parameter_types[name], parameters.bind(Parameter(name))
        read = bound.fitted(frozenset({kind}))
        values[name] = [kind, to_json(read.value)]
        if read is not bound and uses > 1:  # "5m" may be a duration in one place and a string in another
            values[name].append(bound.value)
    return values
