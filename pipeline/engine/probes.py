"""Test one expression of a row for many subscriptions at once. Each is a bit of an integer."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from operator import xor
from typing import Any, NamedTuple

from tailwatch.pipeline.basics.ordering import version_key
from tailwatch.pipeline.basics.values import Value, Version
from tailwatch.pipeline.language.expressions.regexes import search_all
from tailwatch.pipeline.language.programs.terms import FAMILIES, Span, Test

Marked = Sequence[tuple[int, Test]]
"""Tests of one expression, each with a bit of its own."""
_REMEMBERED = 1024


class Probe(NamedTuple):
    """All the tests on one expression."""

    users: int
    """The bits that have a test here."""
    passing: Callable[[Any], int]
    """Returns the bits that a row leaves set: those whose test it passes, and those with no test here."""


def probe_of(tests: Marked, everyone: int) -> Probe:
    users = sum(bit for bit, _ in tests)
    is_textual = tests[0][1].kind in ("regex", "contains")
    return Probe(users, (_by_text if is_textual else _by_range)(tests, everyone ^ users))


def _by_range(tests: Marked, others: int) -> Callable[[Any], int]:
    by_family: dict[type, list[tuple[int, Span]]] = {}
    for bit, test in tests:
        by_family.setdefault(test.family, []).extend((bit, span) for span in test.spans)
    lines = {family: _line(spans, others) for family, spans in by_family.items()}
    line_of = {kind: lines[family] for kind, family in FAMILIES.items() if family in lines}.get
    get = tests[0][1].get

    def passing(row: Any) -> int:
        value = get(row)
        line = line_of(type(value))
        if line is None:
            return others
        if type(value) is Version:
            value = version_key(value)
        points, masks = line
        return masks[bisect_left(points, value) + bisect_right(points, value)]

    return passing


def _line(spans: list[tuple[int, Span]], others: int) -> tuple[list[Value], list[int]]:
    """Return the ends of all spans in order, and the bits that pass at and between them.

    Mask 2n + 1 is for a value equal to the nth end, and mask 2n for one just below it.
    """
    points = sorted({end for _, span in spans for end in (span.low, span.high) if end is not None})
    place = {point: 2 * number + 1 for number, point in enumerate(points)}
    flips = [others] + [0] * (2 * len(points) + 1)
    for bit, (low, has_low, high, has_high) in spans:
        flips[0 if low is None else place[low] + (not has_low)] ^= bit
        flips[-1 if high is None else place[high] + has_high] ^= bit
    shared: dict[int, int] = {}
    return points, [shared.setdefault(mask, mask) for mask in accumulate(flips[:-1], xor)]


def _by_text(tests: Marked, others: int) -> Callable[[Any], int]:
    by_sought: dict[str, int] = {}
    for bit, test in tests:
        by_sought[test.sought] = by_sought.get(test.sought, 0) | bit
    get, is_literal = tests[0][1].get, tests[0][1].kind == "contains"
    search, masks = search_all(list(by_sought), is_literal), list(by_sought.values())
    remembered: dict[str, int] = {}

    def in_text(text: str) -> int:
        found, mask = search(text), others
        for number in found or ():
            mask |= masks[number]
        return -1 if found is None else mask

    def passing(row: Any) -> int:
        value = get(row)
        if type(value) is str:
            if (mask := remembered.get(value)) is None:
                mask = in_text(value)
                if len(remembered) < _REMEMBERED and len(value) < 100:
                    remembered[value] = mask
            return mask
        mask = others
        for item in value if is_literal and type(value) is list else ():
            mask |= by_sought.get(item, 0) if type(item) is str else 0
        return mask

    return passing
