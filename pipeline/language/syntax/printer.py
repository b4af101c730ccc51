"""Print a plan as its canonical text, which parses to the same plan."""

import json
import re
from collections.abc import Iterable

from tailwatch.pipeline.language.syntax import plan
from tailwatch.pipeline.language.syntax.plan import Expression, Path, Plan, Stage
from tailwatch.pipeline.language.syntax.tokens import QUANTIFIERS, RESERVED, WORD

_is_word = re.compile(WORD).fullmatch
# A first step that begins like this would be parsed as more of the last partition key, so both get brackets.
_could_continue_a_key = re.compile(r"[-(\[]|(?:not|asc|desc|every|grace|where)\b").match
_OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _NEGATION, _ATOM = range(8)


def print_plan(query: Plan) -> str:
    return "\n| ".join([f"from {query.source}", *map(print_stage, query.stages)])


def print_stage(stage: Stage) -> str:
    match stage:
        case plan.Where(condition) | plan.Until(condition):
            return f"{stage.op} {print_expression(condition)}"
        case plan.Lookup(name, condition):
            return f"lookup {_name(name)} where {print_expression(condition)}"
        case plan.Project(columns) | plan.Summarize(columns):
            return f"{stage.op} {_columns(columns)}"
        case plan.Group(columns):
            return f"group by {_columns(columns)}"
        case plan.Window(size, step, grace, zone):
            options = _option("in", zone) + _option("every", step) + _option("grace", grace)
            return f"window {print_expression(size)}{options}"
        case plan.Sort(keys):
            return "sort by " + ", ".join(
                f"{print_expression(key.expression)} {'desc' if key.descending else 'asc'}" for key in keys
            )
        case plan.Limit(amount) | plan.Hold(amount) | plan.Keep(amount):
            return f"{stage.op} {print_expression(amount)}"
        case plan.Match():
            return _match(stage)
    raise AssertionError(stage)


def print_path(path: Path) -> str:
    """Print a path, with back quotes only where they are needed."""
    rest = (f"[{part}]" if isinstance(part, int) else f".{_word(part)}" for part in path[1:])
    return _name(str(path[0])) + "".join(rest)


def print_expression(expression: Expression, loosest: int = _OR) -> str:
    """Print an expression, in brackets if it binds more loosely than `loosest`."""
    text, binding = _print(expression)
    return f"({text})" if binding < loosest else text


def _print(expression: Expression) -> tuple[str, int]:
    """Return the text, and how tightly its outermost operator binds."""
    match expression:
        case plan.Literal(value, value_type):
            return (str(value) if value_type else json.dumps(value, ensure_ascii=False)), _ATOM
        case plan.Parameter(name):
            return f"${name}", _ATOM
        case plan.Field(path):
            return print_path(path), _ATOM
        case plan.ListOf(items):
            return f"[{_list(items)}]", _ATOM
        case plan.Call(function, arguments):
            name = f"`{function}`" if function in QUANTIFIERS else _name(function)
            return f"{name}({_list(arguments)})", _ATOM
        case plan.Quantified(quantifier, name, elements, condition):
            over = f"{_name(name)} in {print_expression(elements, _SUM)}"
            return f"{quantifier}({over} where {print_expression(condition)})", _ATOM
        case plan.Negate(item):
            return f"-{print_expression(item, _NEGATION)}", _NEGATION
        case plan.Arithmetic(operators, items):
            binding = _SUM if operators[0] in "+-" else _PRODUCT
            first, *rest = [print_expression(item, binding + 1) for item in items]
            return first + "".join(f" {op} {item}" for op, item in zip(operators, rest, strict=True)), binding
        case plan.Not(item):
            return f"not {print_expression(item, _NOT)}", _NOT
        case plan.Logic(operator, items):
            binding = _OR if operator == "or" else _AND
            return f" {operator} ".join([print_expression(item, binding + 1) for item in items]), binding
    return _comparison(expression), _COMPARISON


def _comparison(expression: Expression) -> str:
    sides = [print_expression(side, _SUM) for side in expression.children() if isinstance(side, Expression)]
    match expression:
        case plan.Compare(operator):
            return f" {operator} ".join(sides)
        case plan.In(negated=negated):
            return (" not in " if negated else " in ").join(sides)
        case plan.IsNull(negated=negated):
            return sides[0] + (" is not null" if negated else " is null")
        case plan.Matches():
            return " matches ".join(sides)
        case plan.Between():
            return "{} between {} and {}".format(*sides)
    raise AssertionError(expression)


def _match(stage: plan.Match) -> str:
    text = "match"
    first, absent = _step(stage.steps[0]), stage.steps[0].unless
    if stage.partition != plan.DEFAULT_PARTITION:
        keys = [print_expression(key) for key in stage.partition]
        if stage.steps[0].name is None and absent is None and _could_continue_a_key(first):
            keys[-1], first = f"({keys[-1]})", f"({first})"
        text += f" partition by {', '.join(keys)}"
    text += f"\n    not {print_expression(absent)} until {first}" if absent else f"\n    {first}"
    for step in stage.steps[1:]:
        text += f"\n    {step.relation} "
        if step.unless is not None:
            text += f"not {print_expression(step.unless)}" + (" until " if step.condition else "")
        text += _step(step)
    ending = _option("within", stage.within) + _option("grace", stage.grace)
    return text + (f"\n   {ending}" if ending else "")


def _step(step: plan.Step) -> str:
    if step.condition is None:
        return ""
    text = print_expression(step.condition)
    if step.name is not None:
        return f"{_name(step.name)}: {text}"
    begins_with_not = re.match(r"not\b", text) and step.relation == "then" and step.unless is None
    return f"({text})" if begins_with_not else text


def _columns(columns: Iterable[plan.Column]) -> str:
    return ", ".join(
        print_expression(column.expression) + ("" if column.alias is None else f" as {_word(column.alias)}")
        for column in columns
    )


def _list(items: Iterable[Expression]) -> str:
    return ", ".join(map(print_expression, items))


def _option(keyword: str, amount: Expression | None) -> str:
    return "" if amount is None else f" {keyword} {print_expression(amount)}"


def _name(name: str) -> str:
    return f"`{name}`" if name in RESERVED else _word(name)


def _word(name: str) -> str:
    return name if _is_word(name) else "`" + name.replace("`", "``") + "`"
