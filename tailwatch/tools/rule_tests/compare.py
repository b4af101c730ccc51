"""Line up the deliveries that a test expects with those that were made."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from tailwatch.pipeline.basics.values import same_json
from tailwatch.tools.rule_tests.file import Expected, format_offset
from tailwatch.tools.rule_tests.timed import Timed

_TEXTS = ("severity", "summary", "description", "runbook")


class Line(NamedTuple):
    """One line of a test's diff."""

    status: Literal["matched", "missing", "unexpected"]
    delivery: dict[str, Any]
    """The delivery, in the form in which a test writes an expectation."""


def compare(expected: Sequence[Expected], made: Sequence[Timed], start: int) -> list[Line]:
    """Match each expectation to the next delivery that fits it, so that their order counts."""
    lines: list[Line] = []
    position = 0
    asked = [name for name in (*_TEXTS, "labels") if any(name in each.model_fields_set for each in expected)]
    for wanted in expected:
        fitting = (number for number in range(position, len(made)) if _fits(wanted, made[number], start))
        if (found := next(fitting, None)) is None:
            lines.append(Line("missing", _as_expected(wanted, start)))
            continue
        lines += (Line("unexpected", _as_made(each, start, asked)) for each in made[position:found])
        lines.append(Line("matched", _as_made(made[found], start, asked)))
        position = found + 1
    return lines + [Line("unexpected", _as_made(each, start, asked)) for each in made[position:]]


def _fits(wanted: Expected, made: Timed, start: int) -> bool:
    delivery, labels = made.delivery, made.alert.labels if made.alert else {}
    columns = (wanted.row or {}) | dict.fromkeys(wanted.null)
    return (
        (wanted.at is None or wanted.at.since(start) == made.at)
        and wanted.kind in (None, delivery.kind)
        and wanted.code in (None, delivery.code)
        and (wanted.key is None or same_json(wanted.key, delivery.key))
        and _has(delivery.row or {}, columns)
        and (wanted.rows is None or _ranks(delivery.rows, wanted.rows))
        and all(getattr(wanted, name) in (None, getattr(made.alert, name) or "") for name in _TEXTS)
        and all(labels.get(name, "") == value for name, value in (wanted.labels or {}).items())
    )


def _ranks(rows: Sequence[Mapping[str, Any]] | None, wanted: Sequence[Mapping[str, Any]]) -> bool:
    return rows is not None and len(rows) == len(wanted) and all(map(_has, rows, wanted))


def _has(row: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    cells = _by_path(row)
    return all(path in cells and same_json(value, cells[path]) for path, value in _by_path(wanted).items())


def _by_path(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten nested tables, because TOML reads an unquoted column name such as `resource.id` as one."""
    cells: dict[str, Any] = {}
    for name, value in table.items():
        if isinstance(value, dict) and value:
            cells |= _by_path(value, f"{prefix}{name}.")
        else:
            cells[prefix + name] = value
    return cells


def _as_expected(wanted: Expected, start: int) -> dict[str, Any]:
    at = {"at": format_offset(wanted.at.since(start) - start)} if wanted.at else {}
    return at | wanted.model_dump(exclude_unset=True, exclude={"at"})


def _as_made(made: Timed, start: int, asked: Sequence[str]) -> dict[str, Any]:
    """Of the alert, give only the parts that the test has `asked` about."""
    parts = {name: getattr(made.delivery, name) for name in ("kind", "key", "row", "rows", "code")}
    parts |= {name: getattr(made.alert, name) for name in asked}
    given = {name: value for name, value in parts.items() if value is not None}
    return {"at": format_offset(made.at - start)} | given
