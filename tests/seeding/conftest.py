import pytest

from tests.api.conftest import make_site, serve  # noqa: F401
from tests.seeding.kessel import kessel_database


@pytest.fixture(scope="package")
def postgres():
    with kessel_database() as postgres:
        yield postgres


@pytest.fixture
def kessel(postgres):
    postgres.sql("TRUNCATE resource, reporter_resources, reporter_representations, common_representations")
    return postgres
