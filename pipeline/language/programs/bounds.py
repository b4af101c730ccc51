"""Work out the most state that a program can ever hold, before it runs."""

from typing import NamedTuple

from tailwatch.pipeline.language.programs.program import Program

_FIXED_IN_WINDOWS = ("count", "sum", "avg", "min", "max", "collect", "last")
# A view must find the next least or greatest value when a member leaves, so it keeps them all.
_FIXED_IN_VIEWS = ("count", "sum", "avg")


class Bound(NamedTuple):
    """The most state entries that a program can hold, and `words` that say what an entry is."""

    entries: int
    decided_by_data: bool
    """Whether `entries` is just the state limit, at which the subscription would stop."""
    words: str


def state_bound(program: Program) -> Bound:
    entries, words = _needs(program)
    if stored := _stored_resources(program):
        is_all = entries == 0 or (program.captures and not program.summary and not program.sort_key)
        entries, words = None, stored if is_all else f"{stored}; and {words}"
    limit = program.limits.state_entries
    if entries is None or entries > limit:
        return Bound(limit, True, f"{words}; the data decides how many, and at {limit:,} entries it stops")
    return Bound(entries, False, words)


def tallied_functions(program: Program) -> list[str]:
    """Return the program's aggregate functions that store each distinct value."""
    assert program.summary
    fixed = _FIXED_IN_WINDOWS if program.windowing else _FIXED_IN_VIEWS
    functions = dict.fromkeys(aggregate.function for aggregate in program.summary.aggregates)
    return [function for function in functions if function not in fixed]


def _stored_resources(program: Program) -> str:
    """Return words for the resources that the program stores, or "" if it stores none."""
    sides = [f"that the lookup {lookup.name} can find" for lookup in program.lookups]
    if program.captures:
        held = ", or is held in the view" * program.lingers
        sides.insert(0, f"that passes the conditions on itself{held}")
    return f"one entry for each visible resource {', and for each '.join(sides)}" if sides else ""


def _needs(program: Program) -> tuple[int | None, str]:
    """Return how many entries the program needs, or None if the data decides, and words for what they are."""
    if program.windowing:
        return _window(program)
    if program.summary:
        return _grouped_view(program)
    if pattern := program.pattern:
        kept = ["live attempt"] * (len(pattern.steps) > 1 or pattern.silence is not None)
        kept += ["partition in which the first not has recently been true"] * bool(pattern.steps[0].unless)
        if not kept:
            return 0, "nothing: each attempt matches at once"
        return None, f"one entry for each {', and for each '.join(kept)}"
    if program.shape == "top-n":
        return program.limit, f"the first {program.limit:,} rows"
    if program.shape == "ranked-view":
        return None, "one entry for each resource in the view, so that the next can move up"
    if program.hold:
        return None, "one entry for each resource that is still waiting"
    if program.shape == "rows":
        return 0, "nothing but the page that is being gathered"
    if program.shape == "view":
        return 0, "nothing: each event carries the state that it replaces"
    return 0, "nothing: each event is judged alone"


def _window(program: Program) -> tuple[int | None, str]:
    assert program.windowing and program.summary
    size, step, grace = program.windowing.size, program.windowing.step, program.windowing.grace
    panes = -(-(size + grace + program.windowing.slack) // step) * (2 if size % step else 1)
    tallied = bool(tallied_functions(program))
    each = "one entry for each group" if program.summary.keys else "one entry"
    each += ", and one for each distinct value of a count_distinct or percentile," * tallied
    words = f"{each} in each of at most {panes:,} open pane{'s' * (panes != 1)} of time"
    if lag := program.windowing.longest_lag:
        closed = lag // step + 1  # the oldest is deleted just after the newest is stored
        words += (
            f", and for lag one{' for each group' * bool(program.summary.keys)} in {closed:,} closed windows"
        )
        panes += closed
    return (None if program.summary.keys or tallied else panes), words


def _grouped_view(program: Program) -> tuple[int | None, str]:
    assert program.summary
    per_group = 1 if program.limit is None else 2
    tallied = bool(tallied_functions(program))
    words = ("one entry", "two entries")[per_group - 1]
    words += " for each group" if program.summary.keys else " for the one group"
    words += (
        ", and one for each distinct value of a min, max, count_distinct, percentile or collect" * tallied
    )
    return (None if program.summary.keys or tallied else per_group), words
