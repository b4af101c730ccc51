import asyncio
import json
import time
from contextlib import asynccontextmanager

import jwt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jwt.utils import base64url_encode

from tailwatch.auth import lease
from tailwatch.auth.oidc import OidcVerifier
from tailwatch.config.oidc import Oidc
from tailwatch.pipeline.basics.errors import TailwatchError
from tests.auth.driving import Clock, in_loop, until
from tests.support.oidc import DISCOVERY, Authority, Issuer


@pytest.fixture
def issuer():
    with Issuer() as running:
        yield running


@asynccontextmanager
async def verifying(issuer, clock=time.monotonic, **more):
    verifier = OidcVerifier(Oidc(**issuer.settings(**more)), clock=clock)
    try:
        yield verifier
    finally:
        await verifier.close()


async def outcome(verifier, token):
    try:
        return (await verifier.verify(token))[0]
    except TailwatchError as error:
        return f"{error.code}: {error.message}"


def segment(value):
    return base64url_encode(json.dumps(value).encode()).decode()


UNKNOWN = "permission_denied: the token is signed with an unknown key"


@pytest.mark.parametrize("algorithm", ["RS256", "PS384", "ES256", "EdDSA"])
@in_loop
async def test_a_good_token_gives_its_principal_and_expiry(algorithm):
    with Issuer(algorithm=algorithm) as issuer:
        async with verifying(issuer) as verifier:
            assert not issuer.requests
            assert await verifier.verify(issuer.token("ann", exp=4_000_000_000)) == ("ann", 4 * 10**12, set())
            assert await outcome(verifier, issuer.token("ann", headers={"kid": None})) == "ann"


@pytest.mark.parametrize(
    "algorithm", "RS256 RS384 RS512 PS256 PS384 PS512 ES256 ES384 ES512 EdDSA Ed448".split()
)
@in_loop
async def test_a_key_without_alg_works_for_each_algorithm_of_its_type(algorithm):
    with Issuer(algorithm=algorithm) as issuer:
        bare = issuer.key_id
        del issuer.keys[bare]["alg"]
        of_another_type = issuer.rotate("ES384" if algorithm == "ES256" else "ES256")
        async with verifying(issuer) as verifier:
            assert await outcome(verifier, issuer.token("ann", key_id=bare)) == "ann"
            misnamed = issuer.token("ann", key_id=of_another_type, headers={"kid": bare})
            assert "signature" in await outcome(verifier, misnamed)


@pytest.mark.parametrize("audience", ["account", None])
@in_loop
async def test_a_keycloak_token_without_our_audience_is_told_of_the_mapper(issuer, audience):
    async with verifying(issuer) as verifier:
        found = await outcome(verifier, issuer.token("ann", aud=audience, typ="Bearer", azp="tailwatch"))
        assert "aud must name 'tailwatch'" in found and "Audience mapper" in found
        assert "Keycloak" not in await outcome(verifier, issuer.token("ann", aud=audience))


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ({"lifetime": -1}, "has expired"),
        ({"exp": None}, "no exp claim"),
        ({"exp": float("inf")}, "well-formed"),
        ({"exp": []}, "well-formed"),
        ({"nbf": 4_000_000_000}, "not valid yet"),
        ({"iss": "https://other.example"}, "another issuer"),
        ({"iss": "http"}, "another issuer"),
        ({"iss": None}, "no iss claim"),
        ({"aud": ["tail", "watch"]}, "another audience"),
        ({"aud": "tail"}, "another audience"),
        ({"aud": {"tailwatch": 1}}, "another audience"),
        ({"aud": None}, "no aud claim"),
        ({"sub": None}, "no usable sub"),
        ({"sub": ""}, "no usable sub"),
        ({"sub": "a\nb"}, "no usable sub"),
        ({"sub": "\ud800"}, "no usable sub"),
        ({"sub": "a" * 256}, "no usable sub"),
        ({"padding": "a" * 20_000}, "too long"),
    ],
)
@in_loop
async def test_bad_claims_are_refused(issuer, claims, cause):
    async with verifying(issuer) as verifier:
        found = await outcome(verifier, issuer.token("ann", **claims))
    assert found.startswith("permission_denied") and cause in found


@in_loop
async def test_audiences_claim_leeway_and_keys_url_can_be_set(issuer):
    more = {"audience": ["a", "b"], "principal_claim": "user_id", "leeway": "1m"}
    async with verifying(issuer, jwks_url=f"{issuer.url}/keys", **more) as verifier:
        exp = int(time.time()) - 10
        token = issuer.token("x", aud=["z", "b"], user_id="17", exp=exp, iat=exp + 3600)
        assert await verifier.verify(token) == ("17", (exp + 60) * 1000, set())
    assert issuer.requests == {"/keys": 1}


@in_loop
async def test_the_signature_and_algorithm_are_bound_to_the_key(issuer):
    first, second = issuer.key_id, issuer.rotate("RS256")
    issuer.keys[second]["alg"] = "PS256"
    secret = b"k" * 32
    issuer.keys["shared"] = {"kty": "oct", "kid": "shared", "k": base64url_encode(secret).decode()}
    header, _, signature = issuer.token("ann", key_id=first).split(".")
    claims = {"iss": issuer.url, "aud": "tailwatch", "sub": "root", "exp": 4_000_000_000}
    async with verifying(issuer) as verifier:
        for token, cause in [
            (f"{header}.{segment(claims)}.{signature}", "signature"),
            (issuer.token("ann", key_id=second), "signature"),
            (issuer.token("ann", key_id=second, headers={"kid": first}), "signature"),
            (jwt.encode(claims, secret, "HS256", {"kid": "shared"}), "algorithm"),
            (jwt.encode(claims, None, "none", {"kid": first}), "algorithm"),
        ]:
            assert cause in await outcome(verifier, token)


@pytest.mark.filterwarnings("ignore:The RSA key")
@in_loop
async def test_unfit_keys_are_passed_over(issuer):
    good, short, encrypting = issuer.key_id, issuer.rotate("RS256", bits=1024), issuer.rotate()
    issuer.keys[encrypting]["use"] = "enc"
    issuer.keys |= {"a": None, "b": {"kty": "RSA"}, "c": {"kty": "EC", "alg": []}, "d": {"kty": "oct"}}
    async with verifying(issuer) as verifier:
        found = [
            await outcome(verifier, issuer.token("ann", key_id=key)) for key in (good, short, encrypting)
        ]
    assert found == ["ann", UNKNOWN, UNKNOWN]


def test_junk_is_refused(issuer):
    values = st.recursive(
        st.none()
        | st.booleans()
        | st.floats()
        | st.text()
        | st.sampled_from(["ES256", "b64", issuer.key_id]),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
        max_leaves=3,
    )
    headers = st.dictionaries(st.sampled_from(["alg", "kid", "crit", "b64", "typ"]), values)
    shaped = st.builds(
        lambda head, body: f"{segment({'alg': 'ES256'} | head)}.{segment(body)}.AA", headers, values
    )
    deep = base64url_encode(b"[" * 10_000).decode() + ".e30.AA"
    verifier = OidcVerifier(Oidc(**issuer.settings()))

    with asyncio.Runner() as runner:

        @settings(deadline=None, max_examples=200)
        @given(st.text() | shaped | st.sampled_from(["..", "\udc80.a.b", deep]))
        def check(token):
            assert runner.run(outcome(verifier, token)).startswith("permission_denied")

        check()


@in_loop
async def test_keys_are_fetched_once_and_a_new_one_at_once(issuer):
    async with verifying(issuer, Clock()) as verifier:
        token = issuer.token("ann")
        assert set(await asyncio.gather(*[outcome(verifier, token) for _ in range(50)])) == {"ann"}
        issuer.rotate()
        token = issuer.token("bob")
        assert set(await asyncio.gather(*[outcome(verifier, token) for _ in range(50)])) == {"bob"}
    assert issuer.requests["/keys"] == 2


@in_loop
async def test_unknown_keys_cause_one_fetch_in_a_few_seconds(issuer):
    clock = Clock()
    async with verifying(issuer, clock) as verifier:
        for fetches in (2, 3):
            for number in range(20):
                assert await outcome(verifier, issuer.token("ann", headers={"kid": f"k{number}"})) == UNKNOWN
            assert issuer.requests["/keys"] == fetches
            clock.now += 3


@in_loop
async def test_a_withdrawn_key_stops_working_even_if_it_was_the_last(issuer):
    clock, token = Clock(), issuer.token("ann")
    async with verifying(issuer, clock) as verifier:
        assert await outcome(verifier, token) == "ann"
        issuer.withdraw(issuer.key_id)
        clock.now = 60
        assert await outcome(verifier, token) == UNKNOWN


@in_loop
async def test_keys_outlast_an_absent_issuer_but_not_for_ever(issuer, caplog):
    clock, token = Clock(), issuer.token("ann")
    async with verifying(issuer, clock) as verifier:
        await verifier.verify(token)
        issuer.stop()
        clock.now = 900
        assert await outcome(verifier, token) == "ann"
        assert (await outcome(verifier, issuer.token("ann", headers={"kid": "new"}))).startswith(
            "unavailable"
        )
        clock.now = 960
        assert (await outcome(verifier, token)).startswith("unavailable")
        issuer.start()
        clock.now += 3
        assert await outcome(verifier, token) == "ann"
    assert caplog.text.count("cannot be fetched") == 1


@pytest.mark.parametrize(
    ("path", "answer", "cause"),
    [
        ("/keys", (500, {}, {}), "status 500"),
        ("/keys", (302, {}, {"Location": "/moved"}), "status 302"),
        ("/keys", (200, b"<html>", {}), "not a JSON object"),
        ("/keys", (200, b"[" * 100_000, {}), "not a JSON object"),
        ("/keys", (200, {"keys": 1}, {}), "not a key set"),
        ("/keys", (200, b" " * 2_000_000, {}), "over 1 MiB"),
        (DISCOVERY, (200, {"issuer": "https://other.example"}, {}), "another issuer"),
    ],
    ids=range(7),
)
@in_loop
async def test_a_bad_answer_is_unavailable_and_is_not_asked_for_again_at_once(
    issuer, caplog, path, answer, cause
):
    issuer.answers[path] = answer
    async with verifying(issuer, Clock()) as verifier:
        for _ in range(3):
            assert (await outcome(verifier, issuer.token("ann"))).startswith("unavailable")
    assert cause in caplog.text
    assert issuer.requests[path] == 1 and "/moved" not in issuer.requests


@in_loop
async def test_a_hung_issuer_meets_a_deadline(issuer, monkeypatch):
    monkeypatch.setattr(lease, "_DEADLINE_SECONDS", 0.1)
    issuer.hang()
    async with verifying(issuer) as verifier:
        assert (await outcome(verifier, issuer.token("ann"))).startswith("unavailable")


@in_loop
async def test_a_caller_who_gives_up_does_not_end_the_fetch(issuer):
    issuer.hang()
    async with verifying(issuer) as verifier:
        first, second = (asyncio.create_task(outcome(verifier, issuer.token("ann"))) for _ in range(2))
        await until(lambda: issuer.requests)
        first.cancel()
        issuer.recover()
        assert await second == "ann"


@in_loop
async def test_tls_is_verified_and_discovery_cannot_drop_it(tmp_path, issuer):
    with Issuer(Authority(tmp_path)) as secure:
        token = secure.token("ann")
        async with verifying(secure) as verifier:
            assert await outcome(verifier, token) == "ann"
        async with verifying(secure, ca_file=None) as verifier:
            assert (await outcome(verifier, token)).startswith("unavailable")
        secure.answers[DISCOVERY] = 200, {"issuer": secure.url, "jwks_uri": f"{issuer.url}/keys"}, {}
        async with verifying(secure) as verifier:
            assert (await outcome(verifier, token)).startswith("unavailable")
    assert not issuer.requests
