from tests.api.conftest import make_site, serve
from tests.sinks.conftest import own, receiver

__all__ = ["make_site", "own", "receiver", "serve"]
