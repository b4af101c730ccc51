"""Gather what the data shows about one path, in a bounded amount of memory."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from tailwatch.pipeline.language.expressions.fields import EACH, EVENT_FIELDS, RESOURCE_FIELDS, below, find
from tailwatch.pipeline.language.expressions.typed import JSON, Evaluate, Kinds, kinds_of
from tailwatch.pipeline.language.expressions.uses import TYPE, root_of
from tailwatch.pipeline.language.syntax.plan import Path

_MOST_NAMES = 1000
_PATHS_OF_A_ROW = 200
_ROWS_TO_MAP = 20
_MOST_TYPES = 100
_MOST_ELEMENTS = 1000
_RESOURCE_ROOTS: tuple[Path, ...] = (("resource", "data"), ("resource", "labels"))


class Evidence:
    """What is known of one path so far: whether it exists, its types, and which sought strings it has had.

    For a path to the elements of a list, as `any` reads them, each element counts as a row.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_of_resources = path[0] == "resource"
        """Whether `take` is given resources. Otherwise it is given events."""
        self.has_rows = False
        self.kinds: Kinds = frozenset()
        self.found: set[str] = set()
        """The sought strings that have occurred."""
        self.spellings: dict[str, str] = {}
        """For each case-folded sought string, the smallest value that folds to the same."""
        self.types: set[str] = set()
        """Some of the values, if the path is resource.type."""
        self.list_on_the_way: Path | None = None
        """A prefix of the path at which a row had a list, where the path expects an object."""
        self.neighbours: set[Path] = set()
        """Paths that do exist, to suggest. They are gathered only until this path is seen."""
        self._root = root_of(path)
        self.exists = self._root in ((), path)
        self._get = self._getter(path)
        self._sought: set[str] = set()
        self._folded: set[str] = set()
        self._names: set[str] = set()
        self._mapped = 0

    def seek(self, text: str) -> None:
        self._sought.add(text)
        self._folded.add(text.casefold())

    def take(self, rows: Sequence[Any]) -> None:
        if EACH in self.path:
            elements = [self._elements_of(row) for row in rows]
            if None in elements:  # a list that is too long to inspect may hold anything
                self.exists, self.kinds, self.found = True, JSON, self._sought
                return
            rows = [each for some in elements for each in some or ()]
        self.has_rows |= bool(rows)
        self.exists = self.exists or self._is_in_any(rows)
        if not self.exists:
            return
        values = list(map(self._get, rows))
        self.kinds = self.kinds.union(*map(kinds_of, set(map(type, values))))
        if not self._sought:
            return
        texts = {value for value in values if type(value) is str}
        self.found |= texts & self._sought
        for text in texts:
            if (folded := text.casefold()) in self._folded:
                self.spellings[folded] = min(text, self.spellings.get(folded, text))
        if self.path == TYPE:
            self.types = set(sorted(self.types | texts)[:_MOST_TYPES])

    def _elements_of(self, row: Any) -> list[Any] | None:
        """Return the values at the path's root, or None if they are too many."""
        first = self.path.index(EACH)
        values = [self._getter(self.path[:first])(row)]
        for part in self._root[first:]:
            if part != EACH:
                values = list(map(below(lambda value: value, (part,)), values))
                continue
            lists = [value for value in values if type(value) is list]
            if sum(map(len, lists)) > _MOST_ELEMENTS:
                return None
            values = [each for value in lists for each in value]
        return values

    def _is_in_any(self, rows: Sequence[Any]) -> bool:
        """Whether any row has the path. A key whose value is null counts."""
        assert self._root
        get_root, steps = self._getter(self._root), list(enumerate(self.path))[len(self._root) :]
        for row in rows:
            value = get_root(row)
            for depth, part in steps:
                if type(part) is str:
                    is_there = type(value) is dict and part in value
                else:
                    is_there = type(value) is list and int(part) < len(value)
                if not is_there:
                    self._note_miss(row, depth, value)
                    break
                value = value[part]
            else:
                self.neighbours.clear()
                return True
        return False

    def _note_miss(self, row: Any, depth: int, last: Any) -> None:
        """Gather neighbours from a row that has only the first `depth` parts of the path, with the value
        `last`.
        """
        is_news = self._mapped < _ROWS_TO_MAP
        if type(last) is dict:
            if len(self._names) < _MOST_NAMES and not self._names.issuperset(last):
                names = list(islice((name for name in last if name not in self._names), _MOST_NAMES))
                self._names.update(names)
                self.neighbours.update((*self.path[:depth], name) for name in names)
                is_news = True
        elif type(last) is list and type(self.path[depth]) is str and not self.list_on_the_way:
            self.list_on_the_way = self.path[:depth]
        if is_news and len(self.neighbours) < 2 * _MOST_NAMES:
            self._mapped += 1
            is_own_root = EACH in self.path or not self.is_of_resources
            for root in [self._root] if is_own_root else _RESOURCE_ROOTS:
                self.neighbours.update(islice(_paths_below(root, self._getter(root)(row)), _PATHS_OF_A_ROW))

    def _getter(self, path: Path) -> Evaluate:
        if EACH in path:
            return below(lambda element: element, path[len(self._root) :])
        field = find(RESOURCE_FIELDS if self.is_of_resources else EVENT_FIELDS, path)
        assert field is not None
        return field.evaluate


def _paths_below(root: Path, top: Any) -> Iterator[Path]:
    """Yield the paths in a value, shortest first. Only the first element of a list is visited."""
    pending = deque([(root, top)])
    while pending:
        path, value = pending.popleft()
        members = (
            value.items() if type(value) is dict else enumerate(value[:1] if type(value) is list else ())
        )
        for name, member in members:
            yield (*path, name)
            pending.append(((*path, name), member))
