"""Find the queries in README.md and the pages under docs/, and the answers that the pages give for them.

A query is a ```sessionql block, or a quoted string that begins `from events` or `from resources` in any other
fenced block, such as a command or a configuration. Each is answered, in order and before the next block with
queries, by an ```answer block, or out of the reader's sight by `<!-- answer`, the lines, and `-->`.

An answer is `nothing`, or `error CODE`, or one delivery a line, with indented lines to continue it:

    [partial] KIND [KEY] ROW        KEY and ROW are JSON; the ROW of a ranking is its list

Queries run on docs/examples/events.jsonl. `--param`, `--policy`, `--as`, `--until` and `--events FILE` go
on a `# with` line in the query, or after the word `answer`. Paths are from the root of the repository.
An `answer --insights` is checked on a host that holds the insights of insights.py.

After a query, a ```json block with an irVersion is its plan, and an ```explain block is its explanation.
"""

import argparse
import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tests.language.running import ROOT, SAMPLE

_BLOCK = re.compile(
    r"^(?P<indent> *)(?:(?P<fence>```+|~~~+)|<!-- (?=answer\b))(?P<info>[^\n]*)\n"
    r"(?P<body>.*?)^ *(?(fence)(?P=fence)|-->)",
    re.MULTILINE | re.DOTALL,
)
_QUOTED_QUERY = re.compile(
    r"""(?P<quote>'{3}|"{3}|['"])(?P<query>\s*from\s+(?:events|resources)\b(?:\\.|.)*?)(?P=quote)""",
    re.DOTALL,
)


class Block(NamedTuple):
    place: str
    language: str
    flags: str
    body: str
    directly_after_block: bool


@dataclass
class Example:
    place: str
    query: str
    flags: list[str] = field(default_factory=list)
    answer: str | None = None
    needs_insights: bool = False
    plan: Any = None
    explanation: str | None = None

    def options(self) -> dict[str, Any]:
        """As the arguments of `backtest`."""
        parser = argparse.ArgumentParser(prog=self.place)
        parser.add_argument("--param", dest="params", action="append", default=[])
        parser.add_argument("--policy", type=ROOT.joinpath)
        parser.add_argument("--as", dest="principal")
        parser.add_argument("--until")
        parser.add_argument("--events", type=ROOT.joinpath, default=SAMPLE)
        written = " ".join(re.findall(r"^\s*# with (--.*)", self.query, re.MULTILINE))
        return vars(parser.parse_args(shlex.split(written) + self.flags))


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def blocks_in(page: Path) -> list[Block]:
    return list(_blocks(page.read_text(encoding="utf-8"), page.name))


def _blocks(text: str, name: str) -> Iterator[Block]:
    for block in _BLOCK.finditer(text):
        place = f"{name}:{text.count(chr(10), 0, block.start()) + 1}"
        language, _, flags = block["info"].strip().partition(" ")
        body = re.sub(f"(?m)^{block['indent']}", "", block["body"])
        yield Block(place, language, flags, body, text.endswith("```\n\n", 0, block.start()))


def examples_in(text: str, name: str) -> list[Example]:
    examples: list[Example] = []
    unanswered: list[Example] = []
    for place, language, flags, body, _ in _blocks(text, name):
        if language == "answer":
            assert unanswered, f"{place}: this answer has no query"
            example = unanswered.pop(0)
            example.needs_insights = "--insights" in flags
            example.answer, example.flags = body.strip(), shlex.split(flags.replace("--insights", ""))
        elif language == "explain":
            examples[-1].explanation = body
        elif language == "json" and '"irVersion"' in body:
            examples[-1].plan = json.loads(body)
        elif queries := [body] if language == "sessionql" else _quoted_queries(body):
            unanswered = [Example(place, query) for query in queries]
            examples += unanswered
    return examples


def _quoted_queries(body: str) -> list[str]:
    return [
        json.loads(found[0], strict=False) if found["quote"] == '"' else found["query"]
        for found in _QUOTED_QUERY.finditer(body)
    ]


def deliveries_in(answer: str) -> list[dict[str, Any]]:
    return [] if answer == "nothing" else list(map(_delivery, re.split(r"\n(?=\S)", answer)))


def _delivery(line: str) -> dict[str, Any]:
    kind, rest = line.removeprefix("partial ").split(maxsplit=1)
    delivery: dict[str, Any] = {"kind": kind, "partial": line.startswith("partial ")}
    if kind in ("enter", "update", "leave"):
        delivery["key"], end = json.JSONDecoder().raw_decode(rest)
        rest = rest[end:]
    return delivery | {"rows" if kind == "ranking" else "row": json.loads(rest)}
