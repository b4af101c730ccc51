"""The text of the files that `tailwatch init` writes for a source that it has guessed."""

import re
from collections.abc import Mapping, Sequence

import msgspec

from tailwatch.cli.support.starter import SETTINGS
from tailwatch.pipeline.language.syntax.printer import print_path
from tailwatch.tools.guessing import Guess

_SOURCE = """
# This is a guess from some records. Check the workspace above all, since it decides who sees a resource.
[sources.{key}]
{table}"""

_RULE = """\
[subscriptions.first-rule]
principal = "{principal}"
sinks = ["alerts"]
alert = {{ severity = "warning", summary = "{{id}} needs attention" }}
query = {query}
"""

_KAFKA = """
[kafka]
brokers = {brokers}
source_topics = []  # Kessel's topics
prefix = "tailwatch"  # of its own topics; give each installation its own
# tls = true
# sasl = {{ username = "tailwatch", password = {{ env = "KAFKA_PASSWORD" }} }}
"""

_POLICY = """\
#:schema schemas/policy.schema.json
# Who may see what. Only each token's digest is here; the token is in secrets/NAME.token.

# An operator sees everything, and may send events and ask for the status.
[principals.ops]
all = true
tokens = ["{ops}"]

# Alice sees one tenant. Add a principal like her for each of the others.
[principals.alice]
grants = [{{ workspace = {tenant} }}]
tokens = ["{alice}"]
"""

_TEST = """\
#:schema schemas/test.schema.json
# Run it with: tailwatch test tailwatch.test.toml
config = "tailwatch.toml"

[[test]]
name = "the rule fires after five seconds, and resolves when the resource is deleted"
events = [
  {{ at = "0s", source = {name}, id = "1", {data} }},
  {{ at = "1h", source = {name}, id = "1", operation = "deleted" }},
]
expect.first-rule = [
  {{ at = "5s", kind = "enter", row.id = {id} }},
  {{ at = "1h", kind = "leave", row.id = {id} }},
]
"""
_NO_WORKSPACE = (
    '# workspace = "{tenant_id}"  # No field looked like a tenant, so only ops sees these resources.\n'
)


def files(guess: Guess, brokers: Sequence[str], digests: Mapping[str, str]) -> dict[str, str]:
    table = "".join(f"{key} = {_quoted(value)}\n" for key, value in guess.table.items())
    condition = f"resource.type = {_quoted(guess.table['type'])}"
    if guess.state:
        path, value = guess.state
        condition += f" and {print_path(('resource', 'data', *path))} = {_quoted(value)}"
    query = f"from resources\n| where {condition}\n| for 5s\n| project resource.id as id\n"
    data = (f"data.{'.'.join(map(_key, path))} = {_quoted(value)}" for path, value in guess.sample.items())
    kafka = _KAFKA.format(brokers=_quoted(list(brokers))) if brokers else ""
    source = _SOURCE.format(key=_key(guess.name), table=table if guess.tenant else table + _NO_WORKSPACE)
    return {
        "tailwatch.toml": (SETTINGS + _RULE).format(
            inputs=kafka + source,
            principal="alice" if guess.tenant else "ops",
            query=_quoted(query) if "'''" in query else f"'''\n{query}'''",
        ),
        "policy.toml": _POLICY.format(tenant=_quoted(guess.tenant or "a-tenant"), **digests),
        "tailwatch.test.toml": _TEST.format(
            name=_quoted(guess.name), id=_quoted(f"{guess.name}:1"), data=", ".join(data) or "data.id = 1"
        ),
    }


def _quoted(value: object) -> str:
    """JSON's strings are also TOML's and the query language's."""
    return msgspec.json.encode(value).decode().replace("\x7f", "\\u007f")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _quoted(name)
