"""`GET /v1/language`: the words and fields of the query language, from the compiler's own tables."""

from aiohttp import web

from tailwatch.api.handling.call import Call
from tailwatch.api.handling.errors import json_response
from tailwatch.api.handling.route import Routes
from tailwatch.models.queries import Language, LanguageField
from tailwatch.pipeline.language.expressions.fields import EVENT_FIELDS, OPEN_PATHS, RESOURCE_FIELDS, Fields
from tailwatch.pipeline.language.expressions.functions import AGGREGATES, FUNCTIONS
from tailwatch.pipeline.language.expressions.insight_fields import INSIGHT_FIELDS
from tailwatch.pipeline.language.syntax.parser import KEYWORDS, STAGES

_SOURCES = {"events": EVENT_FIELDS, "resources": RESOURCE_FIELDS, "insights": INSIGHT_FIELDS}
routes = Routes()


@routes.add("language", "GET", "/v1/language", gives=Language)
async def language(call: Call) -> web.StreamResponse:
    """List the keywords, fields and functions of the query language."""
    sources = {name: _describe(fields, call.grants.everything) for name, fields in _SOURCES.items()}
    return json_response(Language(sorted(KEYWORDS), list(STAGES), list(FUNCTIONS), list(AGGREGATES), sources))


def _describe(fields: Fields, sees_everything: bool) -> list[LanguageField]:
    return [
        LanguageField(
            ".".join(map(str, path)),
            min(typed.kinds) if len(typed.kinds) == 1 else "json",
            path in OPEN_PATHS,
        )
        for path, typed in fields.items()
        if sees_everything or path[-1] != "globalSeq"
    ]
