"""Build the OpenAPI document from the table of routes and from the models."""

import ast
import inspect
from functools import cache
from itertools import pairwise

import msgspec
from pydantic import BaseModel, TypeAdapter

from tailwatch.api.handling.route import Route
from tailwatch.api.routes.capabilities import VERSION
from tailwatch.api.table import ROUTES
from tailwatch.models.base import Json, Payload
from tailwatch.models.queries import CaughtUp, Keepalive
from tailwatch.models.service import Error, Status
from tailwatch.pipeline.output.deliveries import Delivery

_STREAM = (
    "A stream of server-sent events. The data of `delivery` is a Delivery, of `caught_up` a CaughtUp, of "
    "`keepalive` a Keepalive, and of `error`, which ends the stream, an Error. Each `id` is a cursor."
)
_TIME = (
    "Only with `includeTime`. For a durable subscription, when the delivery was stored. Otherwise the log's "
    "clock at the event or the deadline, which the rows of a snapshot lack."
)
_PRINCIPAL = "A team of the caller's to act for. An operator may also name any owner of subscriptions."
_TEXT = {"type": "string"}
_REFERENCE = "#/components/schemas/"


@cache
def document() -> Json:
    paths: dict[str, Json] = {
        "/healthz": _probe("Say whether the process makes progress. If it does not, it needs a restart."),
        "/readyz": _probe("Say whether the process can serve requests."),
    }
    for route in ROUTES:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Tailwatch", "version": VERSION},
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "schemas": _schemas(),
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }


def _schemas() -> Json:
    """Each model is described by the library that decodes it."""
    answers = {Error, Status, CaughtUp, Keepalive, *(route.gives for route in ROUTES if route.gives)}
    structs = {model for model in answers if not issubclass(model, BaseModel)}
    _, schemas = msgspec.json.schema_components(structs, ref_template=_REFERENCE + "{name}")
    schemas["Delivery"]["properties"]["time"] = _TEXT | {"description": _TIME}
    schemas["Delivery"]["properties"]["keyLabel"] = _TEXT | {"description": "Only with `includeKeyLabel`."}
    for model in (answers - structs) | {route.takes for route in ROUTES if route.takes}:
        schema = TypeAdapter(model).json_schema(ref_template=_REFERENCE + "{model}")
        schemas |= schema.pop("$defs", {}) | {model.__name__: schema}
    for payload in Payload.__subclasses__():
        if payload.__name__ in schemas:
            _add_descriptions(payload, schemas[payload.__name__])
    return dict(sorted(schemas.items()))


def _add_descriptions(payload: type[Payload], schema: Json) -> None:
    """Copies the docstrings of a payload and its fields. Those of fields exist only in the source."""
    schema["description"] = inspect.getdoc(payload)
    keys = {field.name: field.encode_name for field in msgspec.structs.fields(payload)}
    (definition,) = ast.iter_child_nodes(ast.parse(inspect.getsource(payload)))
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(text)):
                schema["properties"][keys[name]]["description"] = text


def _operation(route: Route) -> Json:
    streams = route.gives is Delivery
    answer: Json = {"description": _STREAM if streams else route.summary}
    if route.gives:
        answer["content"] = {"text/event-stream": {"schema": _TEXT}} if streams else _json(route.gives)
    elif route.operation == "metrics":
        answer["content"] = {"text/plain": {"schema": _TEXT}}
    responses = {str(status): answer for status in route.statuses}
    responses["4XX"] = {
        "description": "The request is refused. No stream has begun.",
        "content": _json(Error),
    }
    responses["503"] = {"description": "The server cannot answer now. Try again.", "content": _json(Error)}
    operation: Json = {"operationId": route.operation, "summary": route.summary, "responses": responses}
    if parameters := _parameters(route, streams):
        operation["parameters"] = parameters
    if route.takes:
        operation["requestBody"] = {"required": True, "content": _json(route.takes)}
    elif route.records:
        lines = {"text/plain": {"schema": _TEXT}, "application/x-ndjson": {"schema": _TEXT}}
        operation["requestBody"] = {"description": route.records, "content": lines}
    return operation


def _parameters(route: Route, streams: bool) -> list[Json]:
    parameters: list[Json] = []
    if "{name}" in route.path:
        name = {"type": "string", "minLength": 1, "maxLength": 128}
        parameters.append({"name": "name", "in": "path", "required": True, "schema": name})
    if "{id}" in route.path:
        schema = _TEXT | {"format": "uuid"} if route.path.startswith("/v1/insights") else _TEXT
        parameters.append({"name": "id", "in": "path", "required": True, "schema": schema})
    if route.operation == "insights.append":
        parameters.append({"name": "Idempotency-Key", "in": "header", "schema": _TEXT})
    parameters += [{"name": name, "in": "query", "schema": _TEXT} for name in route.parameters]
    if route.is_for_teams:
        parameters.append({"name": "principal", "in": "query", "description": _PRINCIPAL, "schema": _TEXT})
    if streams:
        parameters.append(
            {"name": "Last-Event-ID", "in": "header", "description": "The last cursor", "schema": _TEXT}
        )
    if streams and route.method == "GET":
        parameters.append({"name": "cursor", "in": "query", "schema": _TEXT})
        parameters.append({"name": "start", "in": "query", "schema": {"enum": ["earliest", "now"]}})
        for switch in ("includeTime", "includeKeyLabel"):
            parameters.append({"name": switch, "in": "query", "schema": {"type": "boolean"}})
    return parameters


def _probe(summary: str) -> Json:
    responses = {
        status: {"description": word, "content": _json(Status)}
        for status, word in (("200", "Yes"), ("503", "No"))
    }
    return {"get": {"summary": summary, "security": [], "responses": responses}}


def _json(model: type) -> Json:
    return {"application/json": {"schema": {"$ref": _REFERENCE + model.__name__}}}
