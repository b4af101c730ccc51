import pytest

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.output.templates import LONGEST, check_template, fill, fill_whole


def test_a_field_is_a_key_of_the_row_or_a_path_below_one():
    row = {"resource.id": "c-1", "resource": {"data": {"name": "{resource.id}", "nodes": [1, 2]}}}

    filled = fill("{resource.id} {resource.data.name} {resource.data.nodes} {resource.data.x.y} {other}", row)

    assert filled == "c-1 {resource.id} [1,2] null {other}"


def test_a_field_that_no_row_has_is_refused():
    check_template("{cluster.name} {subscription} {key}", ["cluster"], "summary")

    with pytest.raises(TailwatchError, match=r"summary: .* no field 'clustr'; did you mean cluster"):
        check_template("{clustr}", ["cluster"], "summary")


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("data.`a.b/c`", {"data": {"a.b/c": 1}}),
        ("data.`a}b``c`", {"data": {"a}b`c": 1}}),
        ("data.nodes[1].n", {"data": {"nodes": [{}, {"n": 1}]}}),
        ("`data`.`a b`[0]", {"data.`a b`": [1]}),
        ("data.nodes[0].n", {"data.nodes[0]": {"n": 1}}),
        ("`two words`", {"two words": 1}),
        ("two words", {"two words": 1}),
        ("`a.b`.c", {"a.b": {"c": 1}}),
        ("data.app-name", {"data": {"app-name": 1}}),
        ("limit", {"limit": 1}),
    ],
)
def test_a_template_takes_every_path_that_a_query_does(name, row):
    check_template(f"<{{{name}}}>", row, "summary")

    assert fill(f"<{{{name}}}>", row) == "<1>"


def test_braces_that_are_no_field_are_text():
    template = 'up{job="db"} {"a": 1} {} { `'
    check_template(template, [], "summary")

    assert fill_whole(template, {}) == template


@pytest.mark.parametrize("template", ["{null}", "eu-{null}", "{empty}", "{unknown}", "{list[2]}", "{huge}"])
def test_a_value_for_programs_is_whole_or_missing(template):
    assert fill_whole(template, {"null": None, "empty": "", "list": [1], "huge": "x" * 70_000}) is None


def test_a_template_cannot_multiply_a_large_row():
    assert fill("{a}" * 1000, {"a": "x" * 50_000}) == "x" * (LONGEST - 1) + "…"
