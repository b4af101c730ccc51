"""The base class of the models that the client and the server share."""

from typing import Any

from msgspec import Meta, Struct
from msgspec.structs import fields

API_VERSION = "query.usl.dev/v1"
Json = dict[str, Any]


class Payload(Struct, rename="camel"):
    """A JSON object of the API, whose keys are in camel case."""

    @classmethod
    def __get_pydantic_core_schema__(cls, _: Any, handler: Any) -> Any:
        """Lets pydantic check a payload that comes in a request, as strictly as any other request."""
        from pydantic_core import core_schema as core

        keys = {
            each.name: core.typed_dict_field(
                handler.generate_schema(each.type), required=each.required, validation_alias=each.encode_name
            )
            for each in fields(cls)
        }
        described = {"pydantic_js_updates": {"description": cls.__doc__}}
        as_dict = core.typed_dict_schema(
            keys, extra_behavior="forbid", config=core.CoreConfig(strict=True), metadata=described
        )
        return core.no_info_after_validator_function(lambda values: cls(**values), as_dict)


class Limits:
    """Constraints, by pydantic's names, that hold in a request. The client does not check answers by them."""

    def __init__(self, **constraints: object) -> None:
        self._constraints = constraints

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return handler(source) | self._constraints


def one_of(*values: str) -> Meta:
    """Lists a string's values in the OpenAPI document. The client accepts others, from a newer server."""
    return Meta(extra_json_schema={"enum": list(values)})
