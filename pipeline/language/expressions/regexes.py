"""Compile regular expressions with RE2, which is imported only when a query has one."""

from collections.abc import Callable, Sequence
from typing import Any

from tailwatch.pipeline.basics.errors import Code, Place, TailwatchError
from tailwatch.pipeline.language.expressions.typed import Typed, misfit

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
        # Each key is a pattern, and whether it captures its groups.
        self._compiled: dict[tuple[str, bool], Any] = {}
        self._sizes: dict[tuple[str, bool], int] = {}

    def instructions_of(self, pattern: str, captures: bool = False) -> int:
        return self._sizes.get((pattern, captures), 0)

    @property
    def most_bytes(self) -> int:
        """The most memory that the expressions can take, however much text they search."""
        return sum(map(_room_for, self._sizes.values()))

    def compile(self, pattern: Typed, place: Place | None) -> Search:
        search: Search = self._regex(pattern, place, captures=False).search
        return search

    def extractor(self, pattern: Typed, place: Place | None) -> Callable[[str], str | None]:
        """Return a function that gives the first group of the first match."""
        regex = self._regex(pattern, place, captures=True)
        if not regex.groups:
            raise misfit(
                'extract gives the first group: put it in brackets, as in "v([0-9]+)"', place, pattern
            )

        def extract(text: str) -> str | None:
            found = (match := regex.search(text.encode())) and match[1]
            return None if found is None else found.decode(errors="replace")  # \C can split a character

        return extract

    def _regex(self, pattern: Typed, place: Place | None, captures: bool) -> Any:
        key = pattern.value, captures
        if key not in self._compiled:
            self._check_room(pattern.value.lower().count(r"\p") * _INSTRUCTIONS_PER_CLASS, place)
            self._compiled[key], instructions = _compile(pattern, place, captures)
            self._check_room(instructions, place)
            self._sizes[key] = instructions
        return self._compiled[key]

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


def _compile(pattern: Typed, place: Place | None, captures: bool) -> tuple[Any, int]:
    import re2

    options = _options()
    options.never_capture = not captures
    try:
        instructions = re2.compile(pattern.value.encode(), options).programsize
        options.max_mem = _room_for(instructions)
        compiled = re2.compile(pattern.value.encode(), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        message = f"not an RE2 regular expression: {str(cause)[:200]}"
        code: Code = "invalid_parameter" if pattern.parameter else "parse_error"
        raise TailwatchError(code, message, place) from None
    return compiled, instructions
