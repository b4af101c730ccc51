"""Say which principal a token stands for, and what a principal may see now.

A token is either listed in the policy file, or signed by the OIDC issuer. Grants come from the policy file,
or from Kessel if that is configured. Even then, the policy file lists tokens, the principals who see
everything, and the rights to insights.

A team is a principal of the policy file for which others, its members, may act. They then have the team's
grants in place of their own.

All of this can change while a stream is open, so callers ask `still_holds` and `current` again before each
delivery. Neither of those waits.
"""

import asyncio
from hashlib import sha256
from typing import TYPE_CHECKING, NamedTuple

from tailwatch.auth.findings import KesselFindings
from tailwatch.config.policy import Policy, Principal
from tailwatch.config.settings import Settings
from tailwatch.pipeline.access.grants import EVERYTHING, NOTHING, Grants
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.runtime.clock import wall_clock
from tailwatch.runtime.signals import Signal

if TYPE_CHECKING:
    from tailwatch.auth.kessel import KesselGrants
    from tailwatch.auth.oidc import OidcVerifier


class Identity(NamedTuple):
    """An authenticated principal, with what is needed to tell whether its token is still valid."""

    principal: str
    expires_at: int | None = None
    """When the token expires, if it is an OIDC token."""
    digest: str | None = None
    """The token's digest, if the policy lists it."""
    groups: frozenset[str] = frozenset()
    """The groups that its OIDC token names."""
    team: str | None = None
    """The team for which it acts in this request."""


LAPSED = "the token has expired or been withdrawn, or its principal has left the team that it acts for"
"""What to say once `still_holds` is false."""


def digest_of(token: str) -> str:
    return "sha256:" + sha256(token.encode(errors="surrogateescape")).hexdigest()


class Access:
    """The one source of identities and grants in a process."""

    def __init__(self, settings: Settings, policy: Policy | None) -> None:
        self.policy = policy
        self.changed = Signal()
        self.version = 0
        """Rises whenever anyone's grants may have changed."""
        self._joined: dict[str, tuple[Grants, Grants]] = {}
        self._oidc: OidcVerifier | None = None
        self._kessel: KesselGrants | None = None
        if settings.oidc:
            from tailwatch.auth import oidc

            self._oidc = oidc.OidcVerifier(settings.oidc)
        if settings.kessel:
            try:
                from tailwatch.auth import kessel
            except ImportError:
                message = '[kessel] needs the kessel extra: install with ".[kessel]"'
                raise TailwatchError("invalid_parameter", message) from None
            self._kessel = kessel.KesselGrants(
                settings.kessel, settings.revocation_delay / 1000, self.note_change
            )

    async def run(self) -> None:
        try:
            await (self._kessel.run() if self._kessel else asyncio.Event().wait())
        finally:
            if self._oidc:
                await self._oidc.close()

    @property
    def lapsed(self) -> int:
        """How many principals in use have unknown grants, because Kessel does not answer."""
        return self._kessel.lapsed if self._kessel else 0

    @property
    def findings(self) -> KesselFindings:
        return self._kessel.findings if self._kessel else KesselFindings()

    def replace_policy(self, policy: Policy) -> None:
        self.policy = policy
        self._joined.clear()
        self.note_change()

    def note_change(self) -> None:
        self.version += 1
        self.changed.fire()

    async def authenticate(self, token: str) -> Identity:
        digest = digest_of(token)
        if self.policy and digest in self.policy.tokens:
            return Identity(self.policy.tokens[digest], digest=digest)
        if self._oidc is None:
            raise TailwatchError("permission_denied", "the token is not known")
        principal, expires_at, groups = await self._oidc.verify(token)
        if self._is_team(principal):  # or whoever could choose that name at the issuer would be the team
            raise TailwatchError("permission_denied", "the token's principal has the name of a team")
        return Identity(principal, expires_at, groups=groups)

    def teams_of(self, identity: Identity) -> list[str]:
        return sorted(
            name for name in (self.policy.teams if self.policy else ()) if self.is_in(name, identity)
        )

    def is_in(self, name: str, identity: Identity) -> bool:
        """Whether there is a team of this name, of which the identity is a member."""
        team = self.policy.teams.get(name) if self.policy else None
        return team is not None and (
            identity.principal in team.members or bool(team.groups & identity.groups)
        )

    def _is_team(self, name: str) -> bool:
        return self.policy is not None and name in self.policy.teams

    def still_holds(self, identity: Identity) -> bool:
        if identity.team is not None and not self.is_in(identity.team, identity):
            return False
        if identity.digest is None:
            return wall_clock() < (identity.expires_at or 0) and not self._is_team(identity.principal)
        return self.policy is not None and self.policy.tokens.get(identity.digest) == identity.principal

    def current(self, principal: str | None) -> Grants | None:
        """A principal's grants, or None while they are unknown, when nothing may be delivered.

        A subscription without a principal sees everything.
        """
        if principal is None or (self.policy and self.policy.sees_everything(principal)):
            return EVERYTHING
        if self._kessel:
            grants = self._kessel.current(principal)
            return grants and self._with_namespaces(principal, grants)
        return (
            self.policy.grants(principal) if self.policy and principal in self.policy.principals else NOTHING
        )

    def is_removed(self, principal: str | None) -> bool:
        """Whether the policy no longer lists a principal. Kessel cannot tell that from having no grants."""
        if principal is None or self._kessel or self.policy is None:
            return False
        return principal not in self.policy.principals

    async def resolve(self, principal: str) -> Grants:
        if self._kessel:
            if self.policy and self.policy.sees_everything(principal):
                return EVERYTHING
            return self._with_namespaces(principal, await self._kessel.resolve(principal))
        if self.policy is None or principal not in self.policy.principals:
            raise TailwatchError("permission_denied", "the policy does not list this principal")
        return self.policy.grants(principal)

    async def grants_of(self, identity: Identity) -> Grants:
        """The grants of a request. A team's member needs no entry in the policy, and then has none itself."""
        if identity.team is None and self.is_removed(identity.principal) and self.teams_of(identity):
            return NOTHING
        return await self.resolve(identity.team or identity.principal)

    def listing(self, principal: str) -> Principal:
        """The principal's entry in the policy file, which is the only source of rights to insights."""
        return (self.policy and self.policy.principals.get(principal)) or Principal()

    def _with_namespaces(self, principal: str, from_kessel: Grants) -> Grants:
        """Adds the policy's namespaces. Callers compare by identity first, so the result is cached."""
        if self.policy is None or principal not in self.policy.principals:
            return from_kessel
        if principal not in self._joined or self._joined[principal][0] is not from_kessel:
            self._joined[principal] = from_kessel, self.listing(principal).reading(from_kessel)
        return self._joined[principal][1]
