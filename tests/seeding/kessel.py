"""A real PostgreSQL with Kessel's tables."""

from contextlib import contextmanager
from hashlib import md5
from pathlib import Path
from uuid import UUID

from tests.upstream.postgres import running_postgres


@contextmanager
def kessel_database():
    with running_postgres() as postgres:
        postgres.sql(Path(__file__).with_name("kessel.sql").read_text())
        yield postgres


def id_of(name):
    """The resource id that the SQL function `report` gives a host."""
    return str(UUID(md5(name.encode()).hexdigest()))
