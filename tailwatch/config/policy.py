"""The policy file: the workspace tree, and each principal's grants."""

from hashlib import sha256
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from msgspec.structs import replace
from pydantic import AfterValidator, Field, StrictBool

from tailwatch.config.document import Table, read_toml, validate
from tailwatch.config.kinds import Listed, Shorthand
from tailwatch.pipeline.access.grants import EVERYTHING, Grants, WorkspaceTree
from tailwatch.pipeline.basics.errors import TailwatchError, did_you_mean

Workspace = Annotated[
    str, Field(min_length=1), Shorthand(lambda name: str(name) if type(name) is int else name, form="integer")
]
Names = Annotated[list[str], Listed]


def _token_digest(text: str) -> str:
    if not text.lower().startswith("sha256:"):
        raise ValueError('write "sha256:" and the hex digest of the token, never the token itself')
    return text.lower()


class Grant(Table):
    """Access to the resources of one workspace."""

    workspace: Workspace
    """The workspace. The grant also covers all workspaces below it."""
    types: Names | None = None
    """The resource types that are visible there. By default, all."""


class InsightRights(Table):
    """A principal's rights to insights, by namespace."""

    read: Names = []
    """The namespaces whose insights the principal may see."""
    write: Names = []
    """The namespaces in which the principal may propose insights."""
    review: Names = []
    """The namespaces in which the principal may confirm, reject and forget insights."""


class Principal(Table):
    """A person or program that uses Tailwatch, or a team of them."""

    all: StrictBool = False
    """Whether the principal sees everything, and has an operator's rights."""
    grants: list[Grant] = []
    """What the principal may see. Grants add up, and all else is denied."""
    tokens: Annotated[list[Annotated[str, AfterValidator(_token_digest)]], Listed] = []
    """`sha256:` and the hex digest of each of its bearer tokens."""
    actor: Literal["user", "agent", "system"] = "user"
    """The type of actor that is recorded with the principal's insights and reviews."""
    insights: InsightRights = Field(default_factory=InsightRights)
    """The principal's rights to insights, by namespace. `*` means all namespaces."""
    members: Names | None = None
    """Makes it a team. These principals may manage its subscriptions, and query with its grants."""
    groups: Names | None = None
    """Makes it a team, whose members include everyone whose OIDC token names one of these groups."""

    @property
    def is_team(self) -> bool:
        return self.members is not None or self.groups is not None

    def reading(self, grants: Grants) -> Grants:
        return replace(grants, namespaces=frozenset(self.insights.read)) if self.insights.read else grants


class PolicyFile(Table):
    """The workspace tree, and who may see what in it."""

    workspaces: dict[str, Workspace] = {}
    """The workspace tree, as child = parent."""
    principals: dict[str, Principal] = {}
    """Who may see what, by name."""


class Team(NamedTuple):
    """Who may act for a team: these principals, and the members of these OIDC groups."""

    members: frozenset[str]
    groups: frozenset[str]


class Policy:
    """A loaded policy file, which maps tokens to principals and principals to their grants."""

    def __init__(self, document: PolicyFile) -> None:
        self.principals = document.principals
        self._tree = WorkspaceTree(document.workspaces)
        self._resolved: dict[str, Grants] = {}
        self.hash = sha256(document.model_dump_json().encode()).hexdigest()
        self.tokens: dict[str, str] = {}
        """The principal of each token's digest."""
        self.teams = {
            name: Team(frozenset(each.members or ()), frozenset(each.groups or ()))
            for name, each in document.principals.items()
            if each.is_team
        }
        for name, team in self.teams.items():
            if self.principals[name].all:
                message = f"the team {name} has all = true; give it grants, or give all to its members"
                raise TailwatchError("invalid_parameter", message)
            if nested := sorted(team.members & self.teams.keys()):
                message = f"the team {name} has the team {nested[0]} as a member; list that team's members"
                raise TailwatchError("invalid_parameter", message)
        for name, principal in document.principals.items():
            for digest in principal.tokens:
                if self.tokens.setdefault(digest, name) != name:
                    raise TailwatchError(
                        "invalid_parameter", f"{self.tokens[digest]} and {name} have the same token"
                    )

    @classmethod
    def load(cls, path: Path) -> "Policy":
        document = validate(PolicyFile, read_toml(path, "policy"), path)
        try:
            return cls(document)
        except TailwatchError as error:
            raise TailwatchError(error.code, f"{path}: {error.message}") from None

    def sees_everything(self, name: str) -> bool:
        return name in self.principals and self.principals[name].all

    def grants(self, name: str) -> Grants:
        if name not in self._resolved:
            principal = self.principals.get(name)
            if principal is None:
                message = f"the policy has no principal {name!r}{did_you_mean(name, self.principals)}"
                raise TailwatchError("permission_denied", message)
            listed = [(grant.workspace, grant.types) for grant in principal.grants]
            self._resolved[name] = (
                EVERYTHING if principal.all else principal.reading(self._tree.resolve(listed))
            )
        return self._resolved[name]
