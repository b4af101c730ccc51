from tests.worker.conftest import deployment  # noqa: F401
