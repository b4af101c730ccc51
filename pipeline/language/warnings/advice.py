"""The messages of the warnings about rules that cannot fire. Each says what is wrong, and the likely fix."""

import json
from collections.abc import Collection
from heapq import nlargest

from tailwatch.pipeline.basics.warnings import QueryWarning
from tailwatch.pipeline.language.expressions.fields import EACH
from tailwatch.pipeline.language.expressions.typed import BOOLEAN, LIST, NUMBER, OBJECT, STRING, Kinds
from tailwatch.pipeline.language.expressions.uses import TYPE, Equality, Operand, Read, root_of
from tailwatch.pipeline.language.programs.program import Program
from tailwatch.pipeline.language.syntax.plan import Path
from tailwatch.pipeline.language.syntax.printer import print_path
from tailwatch.pipeline.language.warnings.evidence import Evidence

_LONGEST = 200
_SHORTLIST = 20
_TYPES_LISTED = 8


def on_unknown_field(use: Read, evidence: Evidence) -> str:
    def as_written(path: Path) -> str:
        """Print a path under a step's or an element's name, or under `previous`, as the query does."""
        if EACH in path:
            return _name((use.written[0], *path[len(root_of(path)) :]))
        return _name((*use.written[: len(use.written) - len(use.path) + 1], *path[1:]))

    noun = "element" if EACH in use.path else "resource" if evidence.is_of_resources else "event"
    missing = f"no {noun} that you can see has {_name(use.written)}"
    if holder := evidence.list_on_the_way:
        rest = use.path[len(holder) :]
        return (
            f"{missing}, because {as_written(holder)} is a list;"
            f" write any(each in {as_written(holder)} where {_name(('each', *rest))} ...),"
            f" or name one element, as in {as_written((*holder, 0, *rest))}"
        )
    root = root_of(use.path)
    known = [path for path in evidence.neighbours if root_of(path) == root or path[-1] == use.path[-1]]
    if not known:
        return f"{missing}, or anything else below {as_written(root)}"
    return f"{missing}; did you mean {as_written(_nearest(use.path, known))}?"


def on_type_mismatch(use: Operand, found: Kinds, wanted: Kinds) -> str:
    name = _name(use.written)
    if wanted == LIST:
        fix = "; compare it directly, or name a list"
    elif found & STRING and wanted & NUMBER:
        fix = f"; write number({name}), or compare it with text in quotes"
    elif found & STRING and wanted & BOOLEAN:
        fix = f'; compare it with text in quotes, as in {name} = "true"'
    elif found & NUMBER and wanted & STRING:
        fix = "; compare it with a number without quotes, or put the other side in number()"
    elif found & BOOLEAN:
        fix = "; compare it with true or false, without quotes"
    elif found & LIST:
        fix = f"; write contains({name}, VALUE), any(each in {name} where ...) or length({name})"
        fix += f", or name one element, as in {name}[0]"
    else:
        fix = "; name a field below it" if found & OBJECT else "; compare it with a value of that type"
    return f"{name} holds only {_plural(found, 'and')}, but is used with {_plural(wanted, 'or')}{fix}"


def on_unknown_value(use: Equality, evidence: Evidence) -> str:
    never = f"{_name(use.written)} is never {_value(use)} in what you can see"
    if spelling := evidence.spellings.get(use.text.casefold()):
        hint = "" if use.is_secret else f"; did you mean {_quoted(spelling)}?"
        return f"{never}, and letter case counts{hint}"
    return never + _advise_type(use, evidence.types, "the types that you can see are")


def unmapped_types(program: Program, mapped: Collection[str]) -> list[QueryWarning]:
    """Warn of types that have no permission in Kessel, since a restricted principal never sees those."""
    return [
        QueryWarning(
            "unmapped_type",
            f"[kessel] permissions names no permission for the type {_value(use)}, so you can see no resource"
            f" of it until an operator adds one{_advise_type(use, mapped, 'it names')}",
            use.place,
            program.text,
        )
        for use in program.uses
        if isinstance(use, Equality) and use.path == TYPE and use.text not in mapped
    ]


def _advise_type(use: Equality, types: Collection[str], lead: str) -> str:
    from difflib import get_close_matches

    by_name = {name[:_LONGEST].lower(): name for name in sorted(types)}
    if not use.is_secret and (close := get_close_matches(use.text[:_LONGEST].lower(), by_name, 1, 0.7)):
        return f"; did you mean {_quoted(by_name[close[0]])}?"
    listed = ", ".join(map(_quoted, sorted(types)[:_TYPES_LISTED]))
    return f"; {lead} {listed}{' and more' * (len(types) > _TYPES_LISTED)}" if types else ""


def _nearest(path: Path, known: Collection[Path]) -> Path:
    """Return the most similar known path. The last name is also compared alone, to find a misplaced field."""
    from difflib import SequenceMatcher

    def texts(each: Path) -> tuple[str, str]:
        below = each[len(root_of(each)) :]
        return ".".join(map(str, below))[:_LONGEST].lower(), str(each[-1])[:_LONGEST].lower()

    matchers = [SequenceMatcher(b=text) for text in texts(path)]

    def likeness(candidate: Path, roughly: bool = False) -> float:
        for matcher, text in zip(matchers, texts(candidate), strict=True):
            matcher.set_seq1(text)
        return sum(matcher.quick_ratio() if roughly else matcher.ratio() for matcher in matchers)

    in_order = sorted(known, key=repr)  # so that a tie goes the same way in every process
    return max(nlargest(_SHORTLIST, in_order, key=lambda each: likeness(each, roughly=True)), key=likeness)


def _name(path: Path) -> str:
    return print_path(path)[:_LONGEST]


def _value(use: Equality) -> str:
    return "(the secret value)" if use.is_secret else _quoted(use.text)


def _quoted(text: str) -> str:
    return json.dumps(text[:_LONGEST], ensure_ascii=False)


def _plural(kinds: Kinds, conjunction: str) -> str:
    return f" {conjunction} ".join(f"{kind}s" for kind in sorted(kinds))
