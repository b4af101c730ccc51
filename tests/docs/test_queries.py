"""Every query in the manual gives the answer that the manual says. pages.py has the convention."""

import json

import pytest
from jsonschema import validate

from tailwatch.cli.commands.explain import explain_text, print_explanation
from tailwatch.cli.support.options import grants_of, parameters
from tailwatch.pipeline.basics.errors import TailwatchError
from tests.docs import insights
from tests.docs.pages import deliveries_in, examples_in, pages
from tests.language.running import ROOT, answers, backtest

EXAMPLES = [found for page in pages() for found in examples_in(page.read_text(encoding="utf-8"), page.name)]
SCHEMA = json.loads((ROOT / "docs/plan.schema.json").read_text())


def each(examples):
    return pytest.mark.parametrize("example", examples, ids=[example.place for example in examples])


def explanation_of(example):
    options = example.options()
    grants = grants_of(options["policy"], options["principal"])
    return explain_text(example.query, parameters(options["params"]), grants)


@each(EXAMPLES)
def test_a_query_gives_its_answer(example, tmp_path):
    assert example.answer, "this query has no answer; tests/docs/pages.py says how to write one"
    if example.answer.startswith("error "):
        with pytest.raises(TailwatchError) as refusal:
            backtest(example.query, **example.options())
        assert f"error {refusal.value.code}" == example.answer
    elif example.needs_insights:
        values = parameters(example.options()["params"])
        deliveries = insights.deliveries_of(example.query, values, tmp_path / "host")
        assert answers(deliveries) == answers(deliveries_in(example.answer))
    else:
        deliveries, counts = backtest(example.query, **example.options())
        assert answers(deliveries) == answers(deliveries_in(example.answer))
        assert counts.rejected == 0


@each([example for example in EXAMPLES if example.plan])
def test_a_plan_is_that_of_its_query(example):
    validate(example.plan, SCHEMA)
    assert explanation_of(example)["plan"] == example.plan


@each([example for example in EXAMPLES if example.explanation])
def test_an_explanation_is_that_of_its_query(example, capsys):
    explanation = explanation_of(example)
    print_explanation(explanation, as_json=False)
    assert capsys.readouterr().out == example.explanation.replace("…", explanation["queryHash"])


def test_no_sessionql_block_is_passed_over():
    blocks = sum(page.read_text(encoding="utf-8").count("```sessionql") for page in pages())
    assert len(EXAMPLES) >= blocks > 0


def test_queries_are_found_in_commands_and_configurations():
    page = """
```sh
tailwatch query x.jsonl --query 'from events | where resource.id = "a"'
```
```toml
first = "from resources | where resource.id = \\"b\\""
second = '''
from events'''
```
<!-- answer --param a=1
nothing
-->
"""
    found = [(example.query.strip(), example.answer, example.flags) for example in examples_in(page, "page")]

    assert found == [
        ('from events | where resource.id = "a"', None, []),
        ('from resources | where resource.id = "b"', "nothing", ["--param", "a=1"]),
        ("from events", None, []),
    ]
