"""JSON Schemas of the TOML files, for editors."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from tailwatch.config.document import Table
from tailwatch.config.policy import PolicyFile
from tailwatch.config.settings import Settings
from tailwatch.tools.rule_tests.file import CaseFile

FILES: dict[str, tuple[type[Table], str]] = {
    "configuration": (Settings, "A Tailwatch configuration"),
    "policy": (PolicyFile, "A Tailwatch policy"),
    "test": (CaseFile, "Tests of Tailwatch subscriptions"),
}


class _ForToml(GenerateJsonSchema):
    # Editors do not support pydantic's newer dialect, and these schemas need nothing from it.
    schema_dialect = "http://json-schema.org/draft-07/schema#"

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        """TOML has no null, so an optional key is simply left out."""
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        described = super().default_schema(schema)
        return {key: value for key, value in described.items() if (key, value) != ("default", None)}

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> JsonSchemaValue:
        """Choose by the tag, so that an editor reports only the errors for that kind of sink or source."""
        choices = schema["choices"]
        tag = str(schema["discriminator"])
        return {
            "type": "object",
            "required": [tag],
            "properties": {tag: {"enum": list(choices), "description": "Which kind it is."}},
            "allOf": [
                {
                    "if": {"properties": {tag: {"const": name}}, "required": [tag]},
                    "then": self.generate_inner(choice),
                }
                for name, choice in choices.items()
            ],
        }

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def function_plain_schema(self, schema: core_schema.PlainValidatorFunctionSchema) -> JsonSchemaValue:
        """Only the times in a test file have a plain validator, and they are strings."""
        return {"type": "string"}


def schema_text(kind: str) -> str:
    model, title = FILES[kind]
    schema = model.model_json_schema(schema_generator=_ForToml)
    tables = {model.__name__: schema} | schema["$defs"]
    for table in tables.values():
        table.pop("title", None)
    if "Case" in tables:
        _allow_short_expectations(tables["Case"]["properties"]["expect"])
    return json.dumps({"$schema": _ForToml.schema_dialect, "title": title} | schema, indent=2) + "\n"


def _allow_short_expectations(expect: JsonSchemaValue) -> None:
    """Allow "nothing" for a list, and a list without a name for an inline query."""
    deliveries = {"anyOf": [expect.pop("additionalProperties"), {"const": "nothing"}]}
    expect["anyOf"] = [{"type": expect.pop("type"), "additionalProperties": deliveries}, deliveries]
