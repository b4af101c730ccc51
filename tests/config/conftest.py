import os

import pytest

from tailwatch.config.settings import Settings
from tailwatch.pipeline.basics.errors import TailwatchError


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Settings from this text, under these variables without their prefix."""
    for name in [name for name in os.environ if name.startswith("TAILWATCH_")]:
        monkeypatch.delenv(name)

    def load(text, encoding="utf-8", **variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"TAILWATCH_{name}", value)
        (tmp_path / "tailwatch.toml").write_text(text, encoding)
        return Settings.load(tmp_path / "tailwatch.toml")

    return load


@pytest.fixture
def refusal(load):
    def refusal(text, **options):
        with pytest.raises(TailwatchError) as refused:
            load(text, **options)
        assert refused.value.code == "invalid_parameter"
        return refused.value.message

    return refusal
