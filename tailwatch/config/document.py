"""Read a TOML file into a pydantic model, with errors that name the key at fault."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError

from tailwatch.config.text import read_text
from tailwatch.pipeline.basics.errors import TailwatchError, did_you_mean

_MAX_FAULTS = 10
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+").fullmatch
_SLIPS = {
    r"^\s*```": "remove the Markdown fence",
    r"[=\[,]\s*[\u2018\u201c]": "use straight quotes",
    r"[\u00a0\u2000-\u200b\u202f\u3000]": "the line has a no-break or other special space; type a plain one",
    r'=\s*"[^"]*\\[^"\\]': "put text with backslashes in 'single quotes'",
    r"^\s*[\w.-]+\s*=\s*(?!true\b|false\b)([A-Za-z_/~$]|\d+[a-z]+\s*$)": "put text in quotes",
}


class Table(BaseModel):
    """The base of every table's model. It is immutable, and refuses unknown keys."""

    # The docstring of each key is its description in the JSON Schema.
    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, validate_default=True, use_attribute_docstrings=True
    )


Model = TypeVar("Model", bound=BaseModel)


def read_toml(path: Path, what: str) -> dict[str, Any]:
    text = read_text(path, what)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise TailwatchError(
            "invalid_parameter", f"{path}: the {what} is not valid TOML: {error}{_advice(text, str(error))}"
        ) from None


def _advice(text: str, error: str) -> str:
    """Suggest a fix for a common typing mistake. The line is not quoted, since it may hold a secret."""
    number = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(number[1]) - 1] if number else text.rstrip().rpartition("\n")[2]
    return next((f"; {advice}" for slip, advice in _SLIPS.items() if re.search(slip, line)), "")


def validate(model: type[Model], document: Mapping[str, Any], path: Path) -> Model:
    """Build the model, with paths relative to the file. Errors quote no value, since it may be secret."""
    try:
        return model.model_validate(document, context=path.absolute().parent)
    except ValidationError as error:
        faults = [_describe(model, document, fault) for fault in error.errors()[:_MAX_FAULTS]]
        raise TailwatchError("invalid_parameter", f"{path}: " + "; ".join(faults)) from None


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from models_in(argument)


def _describe(model: type[BaseModel], document: Any, fault: Mapping[str, Any]) -> str:
    key, models = "", [model]
    for number, part in enumerate(fault["loc"], 1):
        last = number == len(fault["loc"])
        if isinstance(part, int):
            key, document = f"{key}[{part}]", document[part] if isinstance(document, list) else document
        elif (last and fault["type"] == "missing") or (isinstance(document, dict) and part in document):
            key += ("." if key else "") + (part if _BARE_KEY(part) else repr(part))
            document = document.get(part)
            fields = [each.model_fields[part] for each in models if part in each.model_fields]
            if fields and not last:
                models = [inner for field in fields for inner in models_in(field.annotation)]
    if fault["type"] == "extra_forbidden":
        keys = (field.alias or name for each in models for name, field in each.model_fields.items())
        known = [name for name in keys if name != fault["loc"][-1]]
        return f"unknown key {key}{did_you_mean(str(fault['loc'][-1]), known)}"
    if fault["type"] == "missing":
        return f"{key} is missing"
    if fault["type"] == "union_tag_not_found":
        return f"{key}.type is missing"
    message = str(fault["msg"]).removeprefix("Value error, ")
    message = re.sub(r"a valid dictionary( or .*)?", "a table", message)
    return f"{key}: {message[0].lower()}{message[1:]}" if key else message
