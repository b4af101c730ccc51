"""The policy file: the workspace tree, and each principal's grants."""

from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field, StrictBool

from agents.config.document import Table, read_toml, validate
from agents.config.kinds import Listed
from pipeline.access import EVERYTHING, Grants, WorkspaceTree
from pipeline.errors import TailwatchError, did_you_mean

Workspace = Annotated[
    str, BeforeValidator(lambda name: str(name) if type(name) is int else name), Field(min_length=1)
]
Names = Annotated[list[str], Listed]


class Grant(Table):
    workspace: Workspace
    types: Names | None = None


class InsightRights(Table):
    read: Names = []
    write: Names = []
    review: Names = []


class Principal(Table):
    all: StrictBool = False
    grants: list[Grant] = []
    tokens: Names = []
    insights: InsightRights = Field(default_factory=InsightRights)


class PolicyFile(Table):
    workspaces: dict[str, Workspace] = {}
    principals: dict[str, Principal] = {}


class Policy:
    def __init__(self, document: PolicyFile) -> None:
        self.principals = document.principals
        self._tree = WorkspaceTree(document.workspaces)
        self._resolved: dict[str, Grants] = {}

    @classmethod
    def load(cls, path: Path) -> "Policy":
        document = validate(PolicyFile, read_toml(path, "policy"), path)
        try:
            return cls(document)
        except TailwatchError as error:
            raise TailwatchError(error.code, f"{path}: {error.message}") from None

    def grants(self, name: str) -> Grants:
        if name not in self._resolved:
            principal = self.principals.get(name)
            if principal is None:
                message = f"the policy has no principal {name!r}{did_you_mean(name, self.principals)}"
                raise TailwatchError("permission_denied", message)
            listed = [(grant.workspace, grant.types) for grant in principal.grants]
            self._resolved[name] = EVERYTHING if principal.all else self._tree.resolve(listed)
        return self._resolved[name]
