"""What the manual points to is there. Addresses on the web are not fetched."""

import re
from functools import cache
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.docs.pages import pages
from tests.language.running import ROOT

each_page = pytest.mark.parametrize("page", pages(), ids=lambda page: page.name)


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def spans(page):
    return [span for token in tokens(page) for span in token.children or ()]


def links(page):
    """Each as its file and anchor."""
    targets = (span.attrs.get("href") or span.attrs.get("src") for span in spans(page))
    local = (parts for parts in map(urlsplit, filter(None, targets)) if not parts.scheme)
    return [((page.parent / unquote(each.path or page.name)).resolve(), each.fragment) for each in local]


def anchors(page):
    """As GitHub makes them."""
    for token, heading in pairwise(tokens(page)):
        if token.type == "heading_open":
            words = "".join(span.content for span in heading.children)
            yield re.sub(r"[^\w -]", "", words.lower()).replace(" ", "-")


@each_page
def test_links_and_anchors_lead_somewhere(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]

    assert broken == []


@each_page
def test_the_source_files_that_it_names_exist(page):
    code = (span.content for span in spans(page) if span.type == "code_inline")
    paths = [
        each for each in code if re.fullmatch(r"(agents|pipeline|tables|tests|deploy|\.ci)/[\w./-]*", each)
    ]

    assert [each for each in paths if not (ROOT / each).exists()] == []


def test_the_readme_leads_to_every_page():
    assert set(pages()[1:]) - {path for path, _ in links(ROOT / "README.md")} == set()
