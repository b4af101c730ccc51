import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.errors import TailwatchError
from pipeline.templates import check_template, fill, inert


def test_a_field_is_a_key_of_the_row_or_a_path_below_one():
    row = {"resource.id": "c-1", "resource": {"data": {"name": "{resource.id}", "nodes": [1, 2]}}}

    filled = fill("{resource.id} {resource.data.name} {resource.data.nodes} {resource.data.x.y} {other}", row)

    assert filled == "c-1 {resource.id} [1,2] null {other}"


def test_a_field_that_no_row_has_is_refused():
    check_template("{cluster.name} {subscription} {key}", ["cluster"], "summary")

    with pytest.raises(TailwatchError, match=r"summary: .* no field 'clustr'; did you mean cluster"):
        check_template("{clustr}", ["cluster"], "summary")


@pytest.mark.parametrize(
    "text", ["k8s_cluster", "eu-west-1.example.test", "R&D", "C#", "Zürich 東京", "4.15.0+b1"]
)
def test_ordinary_names_stay_as_they_are(text):
    assert inert(text) == text


@settings(derandomize=True, max_examples=200)
@given(st.text("<>@*_`~|&#;[]()\\:\r\n\u202e\u2028\0 ab1", max_size=12) | st.text(max_size=30))
def test_no_markup_mention_or_line_end_survives(text):
    markup = r"[<>@*`~|\\\r\n\0\u202e\u2028]|&#?\w+;|\]\(|(^|\s)[_#]|_($|\s)"

    assert not re.search(markup, inert(text))
