"""The `[kessel]` table."""

import re
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from tailwatch.config.document import Table
from tailwatch.config.endpoints import CaFile, IssuerUrl, SecureUrl, is_loopback
from tailwatch.config.kinds import Address, Name, Secret

SPICEDB_ID = re.compile(r"[a-zA-Z0-9/_|=+-]{1,1024}")
SPICEDB_ID_RULE = "an id in SpiceDB may hold only ASCII letters, digits and / _ | - = +"


class Kessel(Table):
    """How to ask Kessel what each principal may see."""

    address: Address
    """The address of Kessel's gRPC API."""
    permissions: Annotated[dict[Name, Name], Field(min_length=1)] = {"host": "inventory_host_view"}
    """For each resource type, the permission on a workspace that shows it. Other types are denied."""
    domain: Name = "redhat"
    """Kessel knows a principal as `domain/principal`."""
    client_id: Name | None = None
    """The OAuth2 client that Tailwatch logs in as."""
    client_secret: Secret | None = None
    """The secret of client_id."""
    token_url: SecureUrl | None = None
    """Where the credentials are exchanged for a token."""
    issuer: IssuerUrl | None = None
    """An issuer whose discovery document gives the token endpoint, in place of token_url."""
    ca_file: CaFile | None = None
    """The only authorities trusted for Kessel. For the token endpoint, they are added to the system's."""
    plaintext: bool = False
    """Turns off TLS. Use it only on loopback, or in a mesh that encrypts."""

    @field_validator("domain")
    @classmethod
    def _domain_can_be_named(cls, domain: str) -> str:
        if not SPICEDB_ID.fullmatch(domain):
            raise ValueError(f"it begins each principal's id, and {SPICEDB_ID_RULE}")
        return domain

    @model_validator(mode="after")
    def _credentials_are_whole(self) -> Self:
        if self.token_url and self.issuer:
            raise ValueError("give token_url or issuer, not both")
        parts = {
            "client_id": self.client_id,
            "client_secret": self.client_secret,
            "token_url or issuer": self.token_url or self.issuer,
        }
        missing = [name for name, value in parts.items() if not value]
        if missing and any(value is not None for value in parts.values()):
            raise ValueError(f"the client credentials lack {' and '.join(missing)}")
        return self

    @model_validator(mode="after")
    def _plaintext_is_meant(self) -> Self:
        if self.plaintext and self.client_id and not is_loopback(self.address.rpartition(":")[0]):
            raise ValueError("with plaintext, client credentials are only for a loopback address")
        if self.plaintext and self.ca_file and not self.client_id:
            raise ValueError("ca_file has no use with plaintext")
        return self
