"""Split query text into tokens. The error for a common mistake says what to write instead."""

import re
from collections.abc import Iterator
from typing import NoReturn

import msgspec
from lark import Token

from tailwatch.pipeline.basics.errors import Place, TailwatchError
from tailwatch.pipeline.basics.times import parse_duration, parse_time
from tailwatch.pipeline.basics.values import within_float_range
from tailwatch.pipeline.language.syntax.plan import Literal

RESERVED = frozenset("and or not in is between matches as then next until within true false null".split())
QUANTIFIERS = ("any", "all")
WORD = r"[A-Za-z_][A-Za-z0-9_]*"
QUOTED_NAME = r"`(?:[^`]|``)*+`"

PUNCTUATION = {
    "|": "PIPE",
    ",": "_COMMA",
    ":": "COLON",
    "+": "PLUS",
    "-": "MINUS",
    "*": "STAR",
    "/": "SLASH",
    "%": "PERCENT",
    "(": "OPEN",
    ")": "CLOSE",
    "[": "OPEN_LIST",
    "]": "CLOSE_LIST",
}
_ADVICE = {
    "==": "write = to compare",
    "<>": "write != for not equal",
    "&&": "write and",
    "||": "write or",
    "!": "write not",
    "=~": "write matches",
    "'": "strings take double quotes",
    "\u201c": "strings take straight double quotes",
    "\u201d": "strings take straight double quotes",
    '"': "this string is never closed",
    "`": "this back-quoted name is never closed",
    "$": "a parameter is written $name",
    ".": "a dot is followed by a name; put an odd one in back quotes, and pick from a list with [0]",
    "?": "to choose between values, write if(CONDITION, A, B)",
    ";": "a query needs no semicolon",
}
_SCAN = re.compile(
    rf"""(?P<space>[\s\ufeff]+|\#[^\r\n]*)
    |(?P<word>{WORD})
    |(?P<quoted>{QUOTED_NAME})
    |(?P<segment>\.\s*(?:{WORD}|{QUOTED_NAME}))
    |(?P<parameter>\${WORD})
    |(?P<string>"(?:[^"\\\n]|\\.)*+")
    |(?P<time>[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}(?:[Tt][0-9:.]*(?:[Zz]|[+-][0-9]{{2}}:?[0-9]{{2}})?)?\w*)
    |(?P<number>[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?[\w.]*)
    |(?P<mistake>==|<>|&&|\|\||=~)
    |(?P<compare><=|>=|!=|[=<>])
    |(?P<other>.)""",
    re.VERBOSE | re.DOTALL,
).finditer


def scan(text: str, start: int = 0) -> Iterator[Token]:
    """Yield the tokens. Every word has the type WORD, since only the parser knows which are keywords."""
    for match in _SCAN(text, start):
        kind, written, place = match.lastgroup, match[0], match.span()
        value: object = written
        if kind == "space":
            continue
        if kind in ("word", "compare"):
            terminal = kind.upper()
        elif kind == "quoted":
            terminal, value = "NAME", unquote(written)
        elif kind == "segment":
            terminal, value = "SEGMENT", unquote(written[1:].lstrip())
        elif kind == "parameter":
            terminal, value = "PARAMETER", written[1:]
        elif kind in ("string", "time", "number"):
            terminal, value = "LITERAL", _literal(kind, written, place)
        elif written in PUNCTUATION:
            terminal = PUNCTUATION[written]
        else:
            advice = _ADVICE.get(written)
            _refuse(f"unexpected {written!r}" + (f": {advice}" if advice else ""), place)
        token = Token(terminal, written, start_pos=place[0], end_pos=place[1])
        token.value = value
        yield token


def unquote(name: str) -> str:
    return name[1:-1].replace("``", "`") if name.startswith("`") else name


def _literal(kind: str, written: str, place: Place) -> Literal:
    if kind == "time":
        if parse_time(written) is None:
            example = f"{written}T00:00:00Z" if len(written) == 10 else "2026-05-14T15:30:00Z"
            _refuse(f"a timestamp is a real date with a time and a zone, such as {example}", place)
        return Literal(written, "timestamp", place=place)
    if parse_duration(written) is not None:
        return Literal(written, "duration", place=place)
    try:
        value = msgspec.json.decode(written)
    except msgspec.ValidationError:
        value = float("inf")
    except msgspec.DecodeError:
        if kind == "string":
            _refuse(r"not a JSON string: write a backslash as \\, a tab as \t, and no lone surrogate", place)
        if written[-1].isalpha():
            _refuse("a duration is a whole number with ms, s, m, h or d, such as 90s", place)
        _refuse('not a JSON number; a version goes in quotes, as in version("4.15.0")', place)
    if kind == "number" and not within_float_range(value):
        _refuse("this number is beyond a 64-bit float", place)
    return Literal(value, place=place)


def _refuse(message: str, place: Place) -> NoReturn:
    raise TailwatchError("parse_error", message, place)
