"""What the compiler of expressions needs to know about its place in a query. `scopes.py` has the places."""

from abc import ABC, abstractmethod

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.language.expressions.typed import Typed
from tailwatch.pipeline.language.syntax import plan


class Scope(ABC):
    """The fields that exist at one point of a query. Each method raises TailwatchError for any other."""

    @abstractmethod
    def field(self, node: plan.Field) -> Typed: ...

    @abstractmethod
    def changed(self, node: plan.Field) -> Typed: ...

    def lag(self, node: plan.Call, distance: Typed) -> Typed:
        message = "lag reads an aggregate of an earlier window: use it after window and summarize"
        raise TailwatchError("unsupported_capability", message, node.place)
