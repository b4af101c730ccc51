from contextlib import ExitStack, closing

import pytest

from tests.support.site import KafkaSite, Site
from tests.support.topics import Topics

HOSTS = ["serve", pytest.param("worker", marks=pytest.mark.kafka)]
KEYRING = f'[[keyring.keys]]\nid = "first"\nsecret = "{"1" * 32}"\n'


def site_maker(request, host, folder, stack):
    def make(**options):
        if host == "serve":
            return stack.enter_context(closing(Site(folder, **options)))
        topics = stack.enter_context(closing(Topics(request.getfixturevalue("broker").address)))
        return stack.enter_context(closing(KafkaSite(folder, topics, **options)))

    return make


@pytest.fixture(params=HOSTS)
def make_site(request, tmp_path):
    """For a test that changes the policy or configuration, or restarts."""
    with ExitStack() as stack:
        yield site_maker(request, request.param, tmp_path, stack)


@pytest.fixture(scope="package", params=HOSTS)
def site(request, tmp_path_factory):
    """Shared, so a test keeps to resources and names of its own."""
    with ExitStack() as stack:
        site = site_maker(request, request.param, tmp_path_factory.mktemp("site"), stack)(
            more=KEYRING
        ).start()
        yield site
        assert not any("Traceback" in service.log for service in site.services)


@pytest.fixture
def serve(tmp_path):
    with ExitStack() as stack:
        yield site_maker(None, "serve", tmp_path, stack)


@pytest.fixture
def mine(request):
    """A `resource.data.test` value, and a name, that no other test uses."""
    return "".join(character if character.isalnum() else "-" for character in request.node.name)[-100:]
