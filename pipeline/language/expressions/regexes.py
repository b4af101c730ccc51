"""Compile regular expressions with RE2, which is imported only when a query has one."""

from collections.abc import Callable, Sequence
from typing import Any

from tailwatch.pipeline.basics.errors import Code, Place, TailwatchError
from tailwatch.pipeline.language.expressions.typed import Typed

Search = Callable[[bytes], object]

_MAX_INSTRUCTIONS = 250_000
# Every expression counts as at least this, because even a small one grows a cache as it runs.
_LEAST_INSTRUCTIONS = 1000
# RE2 expands a class such as \pL before it checks any limit, so classes are counted before compiling.
_INSTRUCTIONS_PER_CLASS = 1000
# These set the memory for an expression and its cache. When the cache is full, RE2 searches more slowly.
_LEAST_BYTES = 64 << 10
_BYTES_PER_INSTRUCTION = 256


class Regexes:
    """The regular expressions of one query. RE2 limits the size of each, and this limits their total."""

    def __init__(self) -> None:
        self._compiled: dict[str, Search] = {}
        self._sizes: dict[str, int] = {}

    def instructions_of(self, pattern: str) -> int:
        return self._sizes.get(pattern, 0)

    @property
    def most_bytes(self) -> int:
        """The most memory that the expressions can take, however much text they search."""
        return sum(map(_room_for, self._sizes.values()))

    def compile(self, pattern: Typed, place: Place | None) -> Search:
        text: str = pattern.value
        if text not in self._compiled:
            self._check_room(text.lower().count(r"\p") * _INSTRUCTIONS_PER_CLASS, place)
            self._compiled[text], instructions = _compile(pattern, place)
            self._check_room(instructions, place)
            self._sizes[text] = instructions
        return self._compiled[text]

    def _check_room(self, instructions: int, place: Place | None) -> None:
        used = sum(max(size, _LEAST_INSTRUCTIONS) for size in self._sizes.values())
        if used + instructions > _MAX_INSTRUCTIONS:
            message = (
                "the query's regular expressions are too many or too large; "
                "join them with |, or use smaller counts in {...} and fewer Unicode classes"
            )
            raise TailwatchError("resource_limit", message, place)


def search_all(patterns: Sequence[str], are_literal: bool) -> Callable[[str], Sequence[int] | None]:
    """Return a function that finds, in one pass, the indexes of the patterns that occur in a text.

    That function returns None if RE2 runs out of memory. The caller must then try each pattern alone.
    """
    import re2

    options = _options()
    options.literal = are_literal
    together = re2.Set.SearchSet(options)
    try:
        for pattern in (*patterns, ""):
            together.Add(pattern.encode())
        together.Compile()
    except re2.error:
        return lambda _: None

    def search(text: str) -> Sequence[int] | None:
        """RE2 reports a lack of memory as no match, which the empty pattern, always found, reveals."""
        found = together.Match(text.encode()) or ()
        return [number for number in found if number < len(patterns)] if len(patterns) in found else None

    return search


def _room_for(instructions: int) -> int:
    return _LEAST_BYTES + _BYTES_PER_INSTRUCTION * instructions


def _options() -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    return options


def _compile(pattern: Typed, place: Place | None) -> tuple[Search, int]:
    import re2

    options = _options()
    try:
        instructions = re2.compile(pattern.value.encode(), options).programsize
        options.max_mem = _room_for(instructions)
        compiled = re2.compile(pattern.value.encode(), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        message = f"not an RE2 regular expression: {str(cause)[:200]}"
        code: Code = "invalid_parameter" if pattern.parameter else "parse_error"
        raise TailwatchError(code, message, place) from None
    return compiled.search, instructions
