"""`tailwatch explain`: check a query, and say how it would run."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from tailwatch.cli.errors import printable, reader_left
from tailwatch.config.text import read_text
from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.language.programs.compiler import compile_query
from tailwatch.pipeline.language.programs.explain import explain
from tailwatch.pipeline.log.entries import JsonObject

_DETAIL = " " * 6


def explain_text(text: str, parameters: dict[str, Any], grants: Grants) -> JsonObject:
    return explain(compile_query(text, parameters, sees_everything=grants.everything), parameters, grants)


def explain_plan(file: Path, parameters: dict[str, Any], grants: Grants) -> JsonObject:
    from tailwatch.pipeline.language.json_plan.reader import plan_from_json
    from tailwatch.pipeline.language.programs.declared_types import compile_plan

    try:
        document = msgspec.json.decode(read_text(file, "plan"))
    except msgspec.DecodeError as error:
        raise TailwatchError("parse_error", f"{file} is not a JSON plan: {error}") from None
    except RecursionError:
        raise TailwatchError("resource_limit", f"{file} nests too deeply") from None
    query, declared, mode = plan_from_json(document)
    program, tagged = compile_plan(query, declared, parameters, sees_everything=grants.everything)
    return explain(program, tagged, grants, mode=mode)


def print_explanation(explanation: JsonObject, as_json: bool) -> int:
    try:
        print(json.dumps(explanation) if as_json else "\n".join(map(printable, _lines(explanation))))
        sys.stdout.flush()
    except BrokenPipeError:
        return reader_left()
    return 0


def _lines(explanation: JsonObject) -> Iterator[str]:
    row_type = None
    for part in [explanation["source"], *explanation["stages"]]:
        yield from (f"| {part['text']}" if "op" in part else part["text"]).split("\n")
        if part["outputType"] != row_type:
            row_type = part["outputType"]
            yield f"{_DETAIL}# gives: {row_type}"
        if part["indexes"]:
            yield f"{_DETAIL}# index: {', '.join(part['indexes'])}"
        yield from (f"{_DETAIL}# {note}" for note in part["notes"])
    bound = explanation["bound"]
    entries = f"at most {bound['entries']:,} state entr{'y' if bound['entries'] == 1 else 'ies'}"
    yield ""
    yield f"shape       {explanation['shape']}"
    if declared := explanation["plan"]["parameters"]:
        yield "parameters  " + ", ".join(f"${found['name']}: {found['type']}" for found in declared)
    yield f"keeps       {bound['words']}"
    yield f"bound       {entries if bound['entries'] else 'no state entries'}"
    cost = explanation["cost"]
    yield f"work        {cost['words']}"
    yield f"bytes       at most {cost['stateBytes']:,} of state, and {cost['rowBytes']:,} in a row"
    yield f"query hash  {explanation['queryHash']}"
