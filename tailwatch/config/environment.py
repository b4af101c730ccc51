"""Let `TAILWATCH_*` variables override the configuration.

For example, `TAILWATCH_KAFKA_SASL_PASSWORD` sets `kafka.sasl.password`. Keys have underscores too, so a
variable's name is matched against the models' fields, and is not simply split.
"""

import logging
import re
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any, get_args, get_origin

from pydantic import BaseModel, SecretStr

from tailwatch.config.document import models_in
from tailwatch.config.kinds import switch

PREFIX = "TAILWATCH_"
_FOR_CLIENTS = "TAILWATCH_TOKEN"
log = logging.getLogger(__name__)


def override(
    model: type[BaseModel], document: dict[str, Any], variables: Mapping[str, str]
) -> dict[str, Any]:
    for name, text in sorted(variables.items()):
        if name == _FOR_CLIENTS:
            continue
        if name.startswith(PREFIX) and not _set([model], document, _spelling(name[len(PREFIX) :]), text):
            # Not an error: Kubernetes adds variables such as TAILWATCH_PORT for a service of that name.
            log.warning("the variable %s names no setting, and is ignored", name)
    return document


def _set(models: Iterable[type[BaseModel]], table: dict[str, Any], wanted: str, text: str) -> bool:
    fields = {name: field for model in models for name, field in model.model_fields.items()}
    for name, field in fields.items():
        if wanted == _spelling(name):
            value = _value(text)
            if _is_secret(field.annotation) and not (
                isinstance(value, dict) and value.keys() & {"env", "file"}
            ):
                value = text
            # TAILWATCH_KAFKA_TLS=true must not replace a table of TLS settings in the file.
            if not (isinstance(table.get(name), dict) and switch(text)):
                table[name] = value
            return True
        inner = table.get(name, {})
        inner = {} if switch(inner) else inner
        rest = _after(name, wanted)
        if rest is None or not isinstance(inner, dict):
            continue
        models = list(models_in(field.annotation))
        if (_set_named if get_origin(field.annotation) is dict else _set)(models, inner, rest, text):
            table[name] = inner
            return True
    return False


def _set_named(models: Iterable[type[BaseModel]], table: dict[str, Any], wanted: str, text: str) -> bool:
    """Set a key in a table that the operator named, such as a sink. The file must have that table."""
    for name, inner in table.items():
        if wanted == _spelling(name):
            table[name] = _value(text)
            return True
        if (rest := _after(name, wanted)) and isinstance(inner, dict) and _set(models, inner, rest, text):
            return True
    return False


def _is_secret(annotation: Any) -> bool:
    return annotation is SecretStr or any(map(_is_secret, get_args(annotation)))


def _after(name: str, wanted: str) -> str | None:
    stem = _spelling(name) + "_"
    return wanted[len(stem) :] if wanted.startswith(stem) else None


def variable_for(*keys: str) -> str:
    """The name of the variable that sets a key."""
    return PREFIX + "_".join(map(_spelling, keys))


def _spelling(name: str) -> str:
    return re.sub(r"[^A-Z0-9]+", "_", name.upper())


def _value(text: str) -> Any:
    """A list or table is written as in TOML. All else stays text, which the setting's own type then reads."""
    if text.startswith(("[", "{")):
        try:
            return tomllib.loads(f"value = {text}")["value"]
        except ValueError:
            pass
    return text
