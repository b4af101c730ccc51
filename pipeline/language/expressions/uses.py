"""A use is an assumption about the data that no type check can confirm. The `warnings` folder checks them.

In each use, `path` is the field as `evidence_path` gives it, and `written` is the path as the query spells
it.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from tailwatch.pipeline.basics.errors import Place
from tailwatch.pipeline.language.expressions.fields import EACH, OPEN_PATHS
from tailwatch.pipeline.language.expressions.typed import ORDERED, Kinds, Typed
from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.plan import Expression, Path

TYPE: Path = ("resource", "type")
_MOST_USES = 256


class Read(NamedTuple):
    """The assumption that some row has this open path."""

    path: Path
    written: Path
    place: Place | None


class Operand(NamedTuple):
    """The assumption that this open path has values of one of the `wanted` types."""

    path: Path
    written: Path
    place: Place | None
    wanted: Kinds
    other: Path | None = None
    """The open path on the other side of the comparison, if there is one."""


class Equality(NamedTuple):
    """The assumption that this field can equal the string `text`."""

    path: Path
    written: Path
    place: Place | None
    text: str
    alternatives: frozenset[str]
    """All the strings in the same `in` list."""
    is_secret: bool


Use = Read | Operand | Equality


def evidence_path(path: Path) -> Path:
    """Map `previous.*` to `resource.*`. Both are states of resources, so the same data judges them."""
    return ("resource", *path[1:]) if path[0] == "previous" else path


def open_root(path: Path) -> Path | None:
    return next((root for root in OPEN_PATHS if path[: len(root)] == root), None)


def root_of(path: Path) -> Path:
    """Return the innermost element of a list that a path begins with, or else its open root, or else ()."""
    return path[: len(path) - path[::-1].index(EACH)] if EACH in path else open_root(path) or ()


class Uses:
    """Collects the uses of one query while it is compiled."""

    def __init__(self, secrets: Collection[str] = ()) -> None:
        self._secrets = secrets
        self._noted: dict[object, Use] = {}

    def all(self) -> list[Use]:
        return sorted(self._noted.values(), key=lambda use: use.place or (0, 0))

    def read(self, node: plan.Field, path: Path | None) -> None:
        """Record that `node` reads the field `path`. Reading it through an alias is not recorded again."""
        if not path or open_root(path) in (None, path):
            return
        spelled = path[len(root_of(path)) :] if EACH in path else path[1:]  # the name before it may differ
        if spelled and node.path[1:][-len(spelled) :] == spelled:
            self._note(Read(evidence_path(path), node.path, node.place))

    def needs(self, node: Expression, operand: Typed, wanted: Kinds, other: Path | None = None) -> None:
        if isinstance(node, plan.Field) and (path := _open_path(operand)):
            self._note(Operand(path, node.path, node.place, wanted, other))

    def compared(
        self, symbol: str, node: Expression, operand: Typed, other_side: Expression, others: Sequence[Typed]
    ) -> None:
        """Record a comparison. `others` is the compiled other side: one value, or the elements of an `in`
        list.
        """
        if not (isinstance(node, plan.Field) and operand.path and others):
            return
        wanted: Kinds = frozenset().union(*(other.kinds for other in others))
        other_path = _open_path(others[0]) if len(others) == 1 else None
        self.needs(node, operand, wanted if symbol in ("=", "!=") else wanted & ORDERED, other_path)
        if symbol != "=":
            return
        places = (
            [item.place for item in other_side.items]
            if isinstance(other_side, plan.ListOf) and len(other_side.items) == len(others)
            else [other_side.place] * len(others)
        )
        texts = {
            other.value: place
            for other, place in zip(others, places, strict=True)
            if other.is_constant and type(other.value) is str
        }
        path, alternatives, is_secret = evidence_path(operand.path), frozenset(texts), self._hides(other_side)
        for text, place in texts.items():
            if path == TYPE or text.lower() != text.upper():
                self._note(Equality(path, node.path, place, text, alternatives, is_secret))

    def _hides(self, root: Expression) -> bool:
        nodes = plan.nodes(root) if self._secrets else ()
        return any(isinstance(node, plan.Parameter) and node.name in self._secrets for node in nodes)

    def _note(self, use: Use) -> None:
        """A use that occurs in several places is recorded only at the first, so that it gives one warning."""
        if len(self._noted) < _MOST_USES and use.path[0] != "insight":
            self._noted.setdefault(use._replace(place=None), use)


def _open_path(operand: Typed) -> Path | None:
    """Return the operand's path if only the data can tell its type."""
    path = operand.path
    return evidence_path(path) if path and open_root(path) and len(operand.kinds) > 1 else None
