"""The OpenAPI document."""

from functools import cache
from typing import Any

from pydantic.json_schema import models_json_schema

from tailwatch.api.handling.route import Route
from tailwatch.api.routes.capabilities import VERSION
from tailwatch.api.table import ROUTES
from tailwatch.models import subscriptions as models
from tailwatch.models.subscriptions import Body, Json

_STREAM = (
    "Server-sent events: `delivery` (its data is a Delivery), `caught_up` (once, at the watermark), "
    "`keepalive`, and `error` (an Error, which ends the stream). Each `id` is a cursor."
)
_TEXT = {"type": "string"}


@cache
def document() -> Json:
    used: set[type[Body]] = {
        models.Error,
        models.Status,
        *(model for route in ROUTES for model in (route.takes, route.gives) if model),
    }
    _, schemas = models_json_schema(
        [(model, "validation") for model in sorted(used, key=lambda model: model.__name__)],
        ref_template="#/components/schemas/{model}",
    )
    paths: dict[str, Json] = {
        "/healthz": _probe("Whether it is making progress, or else needs a restart"),
        "/readyz": _probe("Whether it can serve"),
        "/metrics": _metrics(),
    }
    for route in ROUTES:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Tailwatch", "version": VERSION},
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route) -> Json:
    streams = route.gives is models.Delivery
    answer: Json = {"description": _STREAM if streams else route.summary}
    if route.gives:
        answer["content"] = {"text/event-stream": {"schema": _TEXT}} if streams else _json(route.gives)
    responses = {str(status): answer for status in route.statuses}
    responses["4XX"] = {"description": "Refused, before any stream begins", "content": _json(models.Error)}
    responses["503"] = {"description": "Not now; try again", "content": _json(models.Error)}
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
        parameters.append(
            {"name": "id", "in": "path", "required": True, "schema": _TEXT | {"format": "uuid"}}
        )
    if route.operation == "insights.append":
        parameters.append({"name": "Idempotency-Key", "in": "header", "schema": _TEXT})
    parameters += [{"name": name, "in": "query", "schema": _TEXT} for name in route.parameters]
    if streams:
        parameters.append(
            {"name": "Last-Event-ID", "in": "header", "description": "A cursor", "schema": _TEXT}
        )
    if streams and route.method == "GET":
        parameters.append({"name": "cursor", "in": "query", "schema": _TEXT})
        parameters.append({"name": "start", "in": "query", "schema": {"enum": ["earliest", "now"]}})
    return parameters


def _metrics() -> Json:
    responses = {
        "200": {"description": "Prometheus's text format", "content": {"text/plain": {"schema": _TEXT}}},
        "4XX": {"description": "Refused", "content": _json(models.Error)},
        "503": {"description": "Not now; try again", "content": _json(models.Error)},
    }
    summary = "This process's metrics, for a principal who sees everything"
    return {"get": {"operationId": "metrics", "summary": summary, "responses": responses}}


def _probe(summary: str) -> Json:
    responses = {
        status: {"description": word, "content": _json(models.Status)}
        for status, word in (("200", "Yes"), ("503", "No"))
    }
    return {"get": {"summary": summary, "security": [], "responses": responses}}


def _json(model: type[Body]) -> dict[str, Any]:
    return {"application/json": {"schema": {"$ref": f"#/components/schemas/{model.__name__}"}}}
