import json
import re
import tomllib

import pytest
from jsonschema import Draft7Validator

from tailwatch.config.document import validate
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.tools.schemas import FILES, schema_text
from tests.docs.pages import blocks_in, pages
from tests.language.running import ROOT

SCHEMAS = {kind: json.loads((ROOT / f"docs/{kind}.schema.json").read_text()) for kind in FILES}
EXAMPLES = {
    str(path.relative_to(ROOT)): path.read_text()
    for folder in ("tailwatch", "deploy", "docs")
    for pattern in ("tailwatch*.toml", "policy.toml")
    for path in sorted((ROOT / folder).rglob(pattern))
    if "var" not in path.parts[len(ROOT.parts) :]
} | {block.place: block.body for page in pages() for block in blocks_in(page) if block.language == "toml"}
KAFKA = 'kafka.brokers = ["a:1"]\n'
CASE = 'query = "q"\n[[test]]\nname = "a"\nevents_file = "e"\n'


def faults(kind, text):
    """An editor gives its validator TOML's timestamps as strings."""
    document = json.loads(json.dumps(tomllib.loads(text), default=lambda time: time.isoformat()))
    return [error.message for error in Draft7Validator(SCHEMAS[kind]).iter_errors(document)]


def load(kind, text, folder):
    return validate(FILES[kind][0], tomllib.loads(text), folder / "file.toml")


@pytest.mark.parametrize("kind", FILES)
def test_the_schema_in_the_docs_is_current(kind):
    Draft7Validator.check_schema(SCHEMAS[kind])
    assert SCHEMAS[kind] == json.loads(schema_text(kind)), (
        f"tailwatch schema {kind} > docs/{kind}.schema.json"
    )


@pytest.mark.parametrize("kind", FILES)
def test_every_key_is_described(kind):
    tables = {"": SCHEMAS[kind]} | SCHEMAS[kind]["$defs"]
    keys = {
        f"{name}.{key}": each for name, table in tables.items() for key, each in table["properties"].items()
    }

    assert [name for name, each in keys.items() if not each.get("description")] == []


@pytest.mark.parametrize("place", EXAMPLES)
def test_every_example_is_valid(place):
    text = EXAMPLES[place]
    kind = "policy" if "[principals." in text else "test" if "[[test]]" in text else "configuration"

    assert faults(kind, text) == []


def test_the_manual_names_every_key_of_the_configuration():
    manual = "".join(page.read_text(encoding="utf-8") for page in pages())
    tables = [SCHEMAS["configuration"], *SCHEMAS["configuration"]["$defs"].values()]
    keys = {key for table in tables for key in table["properties"]}

    assert [key for key in sorted(keys) if not re.search(rf"[`.\[]{key}[`.\] ]|\b{key} = ", manual)] == []


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("configuration", 'kafka = { brokers = "a:1, b:2", tls = true }\nmemory = "2 GB"'),
        (
            "configuration",
            'memory = 500000000\noidc = { issuer = "https://a.test", audience = "a", leeway = "0s" }',
        ),
        (
            "configuration",
            'subscriptions.a = { query = "q", start = 2026-05-14T09:00:00Z, parameters.n = [1] }',
        ),
        (
            "configuration",
            'sinks.a = { type = "webhook", url = "http://a.test", secret = { env = "SIGNING" } }',
        ),
        ("configuration", 'sinks.a = { type = "webhook", url = "http://a.test", secret = ["YQ==", "Yg=="] }'),
        ("policy", 'workspaces.a = 7\nprincipals.a.grants = [{ workspace = 7, types = "host" }]'),
        ("test", CASE + 'expect = "nothing"\nstart = 2026-05-14T09:00:00Z'),
        ("test", CASE + 'expect = [{ key = ["a", 1], null = "b" }]'),
    ],
)
def test_a_short_form_passes_both_the_schema_and_the_program(tmp_path, monkeypatch, kind, text):
    monkeypatch.setenv("SIGNING", "YQ==")
    load(kind, text, tmp_path)

    assert faults(kind, text) == []


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("configuration", 'datadir = "x"'),
        ("configuration", "shards = 0"),
        ("configuration", "shards = 257"),
        ("configuration", 'memory = "lots"'),
        ("configuration", "retention.log = 7"),
        ("configuration", 'retention.log = "7 days"'),
        ("configuration", 'oidc = { issuer = "https://a.test", audience = "a", leeway = 5 }'),
        ("configuration", 'http.listen = "http://127.0.0.1:8470"'),
        ("configuration", "kafka = {}"),
        ("configuration", "kafka.brokers = []"),
        ("configuration", KAFKA + 'kafka.prefix = "a b"'),
        ("configuration", KAFKA + 'kafka.sasl = { username = "u", password = { variable = "X" } }'),
        ("configuration", 'sinks.a.path = "x"'),
        ("configuration", 'sinks.a.type = "slack"'),
        ("configuration", 'sinks.a = { type = "file", topic = "t" }'),
        ("configuration", 'subscriptions.a.sinks = ["b"]'),
        ("configuration", 'subscriptions.a = { query = "q", start = "soon" }'),
        ("configuration", 'subscriptions.a = { query = "q", alert.throttle.messages = 5 }'),
        ("policy", 'principals.a.all = "yes"'),
        ("policy", 'principals.a.grants = [{ types = ["host"] }]'),
        ("policy", 'principals.a.actor = "robot"'),
        ("test", 'query = "q"'),
        ("test", CASE + 'expect = "none"'),
        ("test", CASE + 'expect.a = [{ kind = "fired" }]'),
    ],
)
def test_a_mistake_fails_both_the_schema_and_the_program(tmp_path, kind, text):
    with pytest.raises(TailwatchError):
        load(kind, text, tmp_path)

    assert faults(kind, text)
