"""`GET /v1/language`: the words and fields of the query language, from the compiler's own tables."""

from aiohttp import web

from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import json_response
from tailwatch.api.handling.route import Route
from tailwatch.models.subscriptions import Body
from tailwatch.pipeline.language.expressions.fields import EVENT_FIELDS, OPEN_PATHS, RESOURCE_FIELDS, Fields
from tailwatch.pipeline.language.expressions.functions import AGGREGATES, FUNCTIONS
from tailwatch.pipeline.language.expressions.insight_fields import INSIGHT_FIELDS
from tailwatch.pipeline.language.syntax.parser import KEYWORDS, STAGES
from tailwatch.pipeline.log.entries import JsonObject

_SOURCES = {"events": EVENT_FIELDS, "resources": RESOURCE_FIELDS, "insights": INSIGHT_FIELDS}


class LanguageField(Body):
    path: str
    type: str
    open: bool
    """Whether every path below it is legal."""


class Language(Body):
    keywords: list[str]
    stages: list[str]
    functions: list[str]
    aggregates: list[str]
    sources: dict[str, list[LanguageField]]
    """The fields of each source that this principal may name."""


async def language(call: Call) -> web.StreamResponse:
    sources = {name: _describe(fields, call.grants.everything) for name, fields in _SOURCES.items()}
    words = {"keywords": sorted(KEYWORDS), "stages": STAGES, "functions": FUNCTIONS, "aggregates": AGGREGATES}
    return json_response(words | {"sources": sources})


def _describe(fields: Fields, sees_everything: bool) -> list[JsonObject]:
    return [
        {
            "path": ".".join(map(str, path)),
            "type": min(typed.kinds) if len(typed.kinds) == 1 else "json",
            "open": path in OPEN_PATHS,
        }
        for path, typed in fields.items()
        if sees_everything or path[-1] != "globalSeq"
    ]


ROUTES = (
    Route("language", "GET", "/v1/language", language, "Keywords, fields and functions", gives=Language),
)
