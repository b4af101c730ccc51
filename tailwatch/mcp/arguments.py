"""The arguments that several tools take."""

from typing import Annotated, Any

from pydantic import Field

Limit = Annotated[int, Field(ge=1, le=100, description="The most to give. Large ones come fewer at a time.")]
Offset = Annotated[int, Field(ge=0)]
Parameters = Annotated[dict[str, Any] | None, Field(description="The value of each $name.")]
AsOf = Annotated[
    str | None, Field(description="Answer as of this earlier time, such as 2026-05-14T03:00:00Z.")
]
Owner = Annotated[
    str | None, Field(description="Whose subscription, if it is not your own: the `principal` of its alert.")
]
Team = Annotated[str | None, Field(description="A team of yours, whose grants then apply in place of yours.")]
