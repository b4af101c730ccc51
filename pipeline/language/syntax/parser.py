"""Parse query text to a plan.

Tokens are fed to Lark's LALR parser one at a time. That way a word can be a keyword only where the grammar
accepts one, nesting is limited before the tree grows, and an error can give advice based on what was
expected.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from itertools import chain, pairwise

from lark import Lark, Token, UnexpectedToken
from lark.lexer import Lexer
from lark.parsers.lalr_interactive_parser import InteractiveParser

from tailwatch.pipeline.basics.errors import Place, TailwatchError, did_you_mean
from tailwatch.pipeline.basics.times import UNITS
from tailwatch.pipeline.language.syntax.builder import PlanBuilder, place_of
from tailwatch.pipeline.language.syntax.grammar import GRAMMAR
from tailwatch.pipeline.language.syntax.limits import DEFAULT_LIMITS, Limits
from tailwatch.pipeline.language.syntax.plan import Literal, Plan, depth
from tailwatch.pipeline.language.syntax.tokens import PUNCTUATION, QUANTIFIERS, RESERVED, scan

STAGES = tuple("where,lookup,project,window,group by,summarize,sort by,limit,for,until,keep,match".split(","))
SOURCES = ("events", "resources", "insights")
OTHER_SOURCES = frozenset("sessions turns messages tools approvals artifacts chunks lineage".split())

_SOFT_KEYWORDS = frozenset(
    """from where lookup project window every grace group by summarize sort asc desc limit for keep match
    partition""".split()
)
KEYWORDS = RESERVED | _SOFT_KEYWORDS
_SQL_STAGES = {"select": "project", "filter": "where", "having": "where", "order": "sort by", "top": "limit"}
_UNSUPPORTED_STAGES = {
    "search": 'search is not supported; filter text with where FIELD matches "..." or contains(FIELD, "...")',
    "traverse": "traverse is not supported; to follow one event with another, use match ... within",
}
_NEGATED = "not goes before the whole comparison, as in not (FIELD {} ...)"
_JOIN = (
    "there is no join: to read a second resource, write a stage such as "
    '| lookup c where c.type = "k8s_cluster" and c.id = resource.data.cluster'
)
_CHOICE = "to choose between values, write if(CONDITION, A, B), with another if as B for more cases"
_QUANTIFIER = "any and all name each element of a list, as in any(n in resource.data.nodes where n.ready)"
_JOIN_WORDS = frozenset("join left right inner outer full cross".split())
_ADVICE_AFTER_NAME = {
    "distinct": "to count distinct values, write count_distinct(FIELD)",
    "case": f"there is no case: {_CHOICE}",
    "if": _CHOICE,
    "interval": "there is no interval: a duration is a whole number and a unit, as in 10m",
}
_UNIT_WORDS = {
    word: (factor, unit)
    for factor, unit, words in (
        (1, "ms", "milli millisecond msec"),
        (1, "s", "sec second"),
        (1, "m", "min minute"),
        (1, "h", "hr hour"),
        (1, "d", "day"),
        (7, "d", "week"),
    )
    for word in words.split()
}
_ADVICE_AFTER = {
    ("PIPE", "within"): "within is part of match: leave out the '|' before it",
    ("PIPE", "grace"): "grace is part of window or match: leave out the '|' before it",
    ("PIPE", "every"): "every is part of window: leave out the '|' before it",
    ("PROJECT", "*"): "project has no *: leave project out to get every field",
    ("NOT", "matches"): _NEGATED.format("matches"),
    ("NOT", "between"): _NEGATED.format("between"),
}
_ADVICE_AT = {
    "like": 'there is no like: write FIELD matches "regular expression", or contains(FIELD, "text")',
    "contains": 'contains is a function: write contains(FIELD, "text")',
    "when": _ADVICE_AFTER_NAME["case"],
    "until": "until follows a '|' in a view, or not in a pattern, as in match not X until STEP within 5m",
    "in": 'a time zone comes directly after the size, as in window 1d in "Europe/Berlin" grace 1m',
    "by": "to group, put a stage such as group by resource.type before summarize",
    **dict.fromkeys(UNITS, "a duration has no space before its unit, as in 5m"),
}
_OPERAND_ENDS = ("NAME", "SEGMENT", "LITERAL", "NULL", "PARAMETER", "CLOSE", "CLOSE_LIST")
_COMPARISONS = ("COMPARE", "IN", "IS", "BETWEEN", "MATCHES")
_DESCRIPTIONS = {terminal: repr(text) for text, terminal in PUNCTUATION.items()} | {
    "$END": "the end of the query",
    "NAME": "a name",
    "LITERAL": "a value",
    "PARAMETER": "a $parameter",
}
# One level of brackets can hold an `or`, an `and` and a comparison, so the tree may be this many times as
# deep.
_NODES_PER_LEVEL = 3


class _NoLexer(Lexer):
    """Lark requires a lexer, but `_feed` supplies the tokens."""

    def __init__(self, _: object) -> None: ...

    def lex(self, *_: object) -> Iterator[Token]:
        return iter(())


@cache
def _grammar() -> Lark:
    return Lark(GRAMMAR, start="query", parser="lalr", lexer=_NoLexer, transformer=PlanBuilder())


def parse(text: str, limits: Limits = DEFAULT_LIMITS) -> Plan:
    try:
        _check_text(text, limits)
        plan = _feed(text, limits)
        if depth(plan) > _NODES_PER_LEVEL * (limits.nesting + 2):
            raise TailwatchError("resource_limit", "the query's expressions nest too deeply; simplify them")
    except TailwatchError as error:
        error.query = text
        raise
    return plan


def unknown_source(source: str, place: Place | None = None) -> TailwatchError:
    if source in OTHER_SOURCES:
        message = f"the source {source} is not supported; write from events, resources or insights"
        return TailwatchError("unsupported_capability", message, place)
    return TailwatchError(
        "parse_error", f"unknown source {source!r}{did_you_mean(source, SOURCES, 0)}", place
    )


def _check_text(text: str, limits: Limits) -> None:
    try:
        size = len(text) if len(text) > limits.query_bytes else len(text.encode())
    except UnicodeEncodeError as error:
        place = error.start, error.end
        raise TailwatchError("parse_error", "the query is not valid Unicode", place) from None
    if size > limits.query_bytes:
        raise TailwatchError("resource_limit", f"the query is longer than {limits.query_bytes:,} bytes")


def _feed(text: str, limits: Limits) -> Plan:
    parser = _grammar().parse_interactive("")
    nesting = _Nesting(limits.nesting)
    end = Token("$END", "", start_pos=len(text.rstrip()), end_pos=len(text.rstrip()))
    previous = end
    result = None
    for token, following in pairwise(chain(scan(text), [end, end])):
        if token.type == "WORD":
            _classify(token, previous, following, parser.choices())
            if token.type == "NOT" and following != "in" and _begins_absence(text, token, parser.choices()):
                token.type = "FIRST_NOT"
            if token.type == "NOT" and previous.type == "THEN_NOT" and previous == "then":
                previous = Token("THEN_NOT", "then not")
                continue
        if previous.type == "FROM" and token.type == "NAME" and token.value not in SOURCES:
            raise unknown_source(token.value, place_of(token))
        nesting.count(token, previous)
        try:
            result = parser.feed_token(token)
        except UnexpectedToken:
            raise _explain(token, previous, parser) from None
        previous = token
    assert isinstance(result, Plan)
    return result


def _classify(token: Token, previous: Token, following: Token, acceptable: Collection[str]) -> None:
    """Set a word's terminal. A soft keyword is an ordinary name wherever the grammar does not expect it."""
    word = str(token)
    if previous.type == "AS":
        token.type = "NAME"
    elif word in ("true", "false"):
        token.type, token.value = "LITERAL", Literal(word == "true", place=place_of(token))
    elif word == "then" and following == "not":
        token.type = "THEN_NOT"
    elif word in QUANTIFIERS and following.type == "OPEN" and "QUANTIFIER" in acceptable:
        token.type = "QUANTIFIER"
    elif word in RESERVED:
        token.type = f"_{word.upper()}" if word in ("and", "or") else word.upper()
    elif word in _SOFT_KEYWORDS and word.upper() in acceptable and following.type != "COLON":
        token.type = "NAME" if word == "partition" and following != "by" else word.upper()
    elif previous.type == "PIPE" and word in _UNSUPPORTED_STAGES:
        raise TailwatchError("unsupported_capability", _UNSUPPORTED_STAGES[word], place_of(token))
    else:
        token.type = "NAME"


def _begins_absence(text: str, negation: Token, acceptable: Collection[str]) -> bool:
    """Whether this is the `not` of `match not X until STEP`. Only the `until` tells it from a negation."""
    with suppress(TailwatchError):  # a bad token is reported when the parser comes to it
        for token in scan(text, place_of(negation)[1]) if "FIRST_NOT" in acceptable else ():
            if token in ("until", "then", "next", "within", "|"):
                return str(token) == "until"
    return False


class _Nesting:
    """Enforces the nesting limit. Each open bracket is a level, and so is each leading `not` or `-`."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._outer = [0]
        self._level = 0

    def count(self, token: Token, previous: Token) -> None:
        if token.type in ("OPEN", "OPEN_LIST"):
            self._level += 1
            self._outer.append(self._level)
        elif token.type in ("NOT", "MINUS") and previous.type not in _OPERAND_ENDS:
            self._level += 1
        elif token.type != "NAME":
            if token.type in ("CLOSE", "CLOSE_LIST") and len(self._outer) > 1:
                self._outer.pop()
            self._level = self._outer[-1]
        if self._level > self._limit:
            message = f"the query nests deeper than {self._limit} levels"
            raise TailwatchError("resource_limit", message, place_of(token))


def _explain(token: Token, previous: Token, parser: InteractiveParser) -> TailwatchError:
    """Return the most helpful error for a token that the grammar does not accept."""
    word = str(token)
    expected = {terminal for terminal in parser.choices() if not terminal.islower()}
    found = "the end of the query" if token.type == "$END" else repr(word[:40])
    if word != word.lower() and word.lower() in KEYWORDS:
        message = f"keywords are lower case: write {word.lower()}"
    elif expected == {"FROM"}:
        message = f"a query begins with from events, resources or insights, not {found}"
    elif advice := (
        _ADVICE_AFTER.get((previous.type, word))
        or ("PIPE" in expected and _ADVICE_AT.get(word))
        or _advise_on_habit(word.lower(), previous, expected)
    ):
        message = advice
    elif _is_in_quantifier(parser):
        message = _QUANTIFIER
    elif previous.type == "IS" or (previous.type == "NOT" and expected == {"NULL"}):
        message = f"expected is null or is not null, found {found}; compare other values with = or !="
    elif word == "," and expected == {"CLOSE"}:
        message = """expected ')', found ','; a list takes square brackets, as in ["a", "b"]"""
    elif previous.type == "PIPE":
        stage = _SQL_STAGES.get(word.lower())
        hint = f"; write {stage}" if stage else did_you_mean(word, STAGES)
        message = f"expected a stage, found {found}" + (hint or f"; the stages are {', '.join(STAGES)}")
    elif token.type in _COMPARISONS and "_AND" in expected:
        message = "comparisons do not chain; join them with and"
    elif word in _SOFT_KEYWORDS and any(stage.startswith(word) for stage in STAGES):
        message = f"expected '|' before {word}"
    elif {"NAME", "LITERAL"} <= expected:
        hint = "; a reserved word is a name only in back quotes" if word in RESERVED else ""
        message = f"expected a field or a value, found {found}{hint}"
    else:
        message = f"expected {_describe(expected)}, found {found}"
    return TailwatchError("parse_error", message, place_of(token))


def _advise_on_habit(word: str, previous: Token, expected: set[str]) -> str | None:
    """Return advice on a form that other query languages have."""
    if previous.type == "NAME" and previous.lower() in _ADVICE_AFTER_NAME:
        return _ADVICE_AFTER_NAME[previous.lower()]
    if word in _JOIN_WORDS and (previous.type == "PIPE" or "PIPE" in expected):
        return _JOIN
    if previous.type == "LITERAL" and (spelled := _UNIT_WORDS.get(word.removesuffix("s"))):
        count = int(previous) if previous.isdigit() else 10
        factor, unit = spelled
        return f"a duration is a whole number and a short unit, with no space: write {count * factor}{unit}"
    if previous.type == "IN" and expected == {"LITERAL", "NULL", "PARAMETER"}:
        return 'a time zone goes in double quotes, as in "Europe/Berlin"'
    return None


def _is_in_quantifier(parser: InteractiveParser) -> bool:
    """Whether the parser is between `any(` and its `where`."""
    tokens = [each.type for each in parser.parser_state.value_stack if isinstance(each, Token)]
    return "QUANTIFIER" in tokens and "WHERE" not in tokens[-1 - tokens[::-1].index("QUANTIFIER") :]


def _describe(terminals: set[str]) -> str:
    if "PLUS" in terminals and "PIPE" in terminals:
        # After an operand, the LALR table lists all that may follow one anywhere, which would mislead.
        return "an operator or the next part of the query"
    names = {_DESCRIPTIONS.get(name, name.lower().replace("_", " ").strip()) for name in terminals - {"NULL"}}
    return " or ".join(sorted(names or {"null"}))
