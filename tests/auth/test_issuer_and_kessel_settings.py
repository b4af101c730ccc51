import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tailwatch.config.document import validate
from tailwatch.config.kessel import Kessel
from tailwatch.config.oidc import Oidc
from tailwatch.pipeline.basics.errors import TailwatchError
from tests.support.kessel import KesselServer
from tests.support.oidc import Issuer

LEAST = {Oidc: {"issuer": "https://sso.example", "audience": "a"}, Kessel: {"address": "kessel.example:9000"}}
CLIENT = {"client_id": "c", "client_secret": "hunter2", "issuer": "https://sso.example"}


def load(model, **more):
    return validate(model, LEAST[model] | more, Path("tailwatch.toml"))


@pytest.mark.parametrize(
    "url", ["http://localhost:1/a", "http://127.0.0.2", "http://[::1]:80", "https://a.example/"]
)
def test_good_urls_are_kept_as_written(url):
    assert load(Oidc, issuer=url).issuer == url


@pytest.mark.parametrize(
    ("model", "more", "fault"),
    [
        (Oidc, {"issuer": "http://sso.example"}, "only for loopback"),
        (Oidc, {"jwks_url": "http://127.0.0.1.example/keys"}, "only for loopback"),
        (Oidc, {"issuer": "https://me:hunter2@sso.example"}, "user name"),
        (Oidc, {"issuer": "sso.example"}, "write a URL"),
        (Oidc, {"issuer": "https://sso.example:port"}, "write a URL"),
        (Oidc, {"issuer": "https://sso.example/.well-known/openid-configuration"}, "leave out"),
        (Oidc, {"audience": ""}, "audience"),
        (Oidc, {"leeway": "1h"}, "leeway"),
        (Oidc, {"ca_file": "absent.pem"}, "there is no file"),
        (Oidc, {"ca_file": __file__}, "PEM"),
        (Kessel, {"permissions": {}}, "permissions"),
        (Kessel, {"client_id": "c"}, "lack client_secret and token_url or issuer"),
        (Kessel, CLIENT | {"client_secret": ""}, "lack client_secret"),
        (Kessel, CLIENT | {"token_url": "https://sso.example/token"}, "not both"),
        (Kessel, CLIENT | {"plaintext": True}, "only for a loopback address"),
    ],
)
def test_bad_settings_are_refused(model, more, fault):
    with pytest.raises(TailwatchError, match=fault) as caught:
        load(model, **more)
    assert "hunter2" not in caught.value.message


def test_the_test_servers_write_valid_tables():
    with Issuer() as issuer, KesselServer(issuer=issuer) as kessel:
        document = tomllib.loads(issuer.toml() + kessel.toml(permissions={"host": "view"}))
    assert Oidc(**document["oidc"]).audience == ["tailwatch"]
    assert Kessel(**document["kessel"]).permissions == {"host": "view"}


def test_the_kessel_settings_need_no_sdk():
    code = "import sys, tailwatch.config.kessel; assert not {'grpc', 'kessel'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
