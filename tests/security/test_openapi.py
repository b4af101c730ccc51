"""schemathesis finds no 500, and no answer that the OpenAPI document does not allow.

TAILWATCH_EXAMPLES=20 runs twenty times as many.
"""

import json
from contextlib import closing
from random import Random

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from schemathesis import GenerationMode
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tailwatch.api.table import ROUTES
from tests.api.conftest import KEYRING
from tests.properties import streams
from tests.properties.examples import examples, scaled
from tests.properties.naive.log import Change
from tests.properties.queries import SHAPES, random_query
from tests.security.plot import move, opening, proposal
from tests.support.site import GRANTS, Site

CHECKS = [status_code_conformance, content_type_conformance, response_schema_conformance]
_RIGHTS = 'insights = { read = ["*"], write = ["*"], review = ["*"] }'


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    more = KEYRING + "[quotas]\nrequests_per_second = 100000\nsubscriptions = 20\n"
    with closing(Site(tmp_path_factory.mktemp("site"), more=more)) as site:
        changes = [each for each in streams.random_stream(Random(0)) if not isinstance(each, int)]
        changes += [each for each in opening(0) if isinstance(each, Change)]
        site.set_grants(
            alice=f'grants = [{{ workspace = "prod" }}, {{ workspace = "lab" }}]\n{_RIGHTS}',
            ops=f"{GRANTS['ops']}\n{_RIGHTS}",
        )
        site.start().send(*map(streams.record_of, changes))
        for principal in ("alice", "ops"):
            site.api(principal).put("known", "from resources", start="earliest")
        yield site
        assert "Traceback" not in site.services[0].log


@pytest.fixture(scope="module")
def schema(site):
    return schemathesis.openapi.from_dict(site.api(None).ok("GET", "/openapi.json"))


class _ToTheSeam(requests.Session):
    """A stream never ends, so it is cut at `caught_up`."""

    def request(self, *arguments, **options):
        self.trust_env = False
        response = super().request(*arguments, **options | {"stream": True, "allow_redirects": False})
        self.events = []
        if response.headers.get("Content-Type") == "text/event-stream":
            lines = response.iter_lines(None)
            for line in lines:
                if line == b"event: caught_up":
                    break
                if line.startswith(b"event: "):
                    data = next(each for each in lines if each.startswith(b"data: "))
                    self.events.append((line[7:].decode(), json.loads(data[6:])))
            response.close()
            response._content = b""
        else:
            assert response.content is not None
        return response


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: route.operation)
def test_generated_requests(site, schema, route):
    operation = schema[route.path][route.method]
    modes = [GenerationMode.POSITIVE, GenerationMode.NEGATIVE][: 1 + bool(route.takes)]

    @seed(next(examples("openapi", 1)).getrandbits(32))
    @settings(
        max_examples=scaled(20),
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.one_of([operation.as_strategy(mode) for mode in modes]), st.integers(0, 2**32))
    def check(case, number):
        rng = Random(number)
        if route.takes and isinstance(case.body, dict) and rng.random() < 0.7:
            _make_it_valid(rng, route.operation, case.body)
        if "{id}" in route.path and rng.random() < 0.7:
            case.path_parameters["id"] = site.api("ops").ok("POST", "/v1/insights", proposal())["insightId"]
        if route.operation == "context" and rng.random() < 0.5:
            case.query = {"status": "all", "limit": rng.choice([1, 1000])}
        if "{name}" in route.path and route.method == "GET" and rng.random() < 0.5:
            case.path_parameters["name"] = "known"
        headers = {"Authorization": f"Bearer {rng.choice(['alice', 'ops'])}-token"}
        with _ToTheSeam() as session:
            response = case.call(site.urls[0], session, headers)
        assert response.status_code < 500, response.text
        if response.content:
            case.validate_response(response, checks=CHECKS)
        for name, data in session.events:
            if name != "keepalive":
                _conforms(schema, {"delivery": "Delivery", "error": "Error"}[name], data)

    check()


def _make_it_valid(rng, operation, body):
    """Generated text is never a query or a known id, so nothing behind those checks would be reached."""
    if operation == "insights.append":
        body |= {"insightVersion": "1.0", "evidenceEventIds": ["seen"], "dependsOn": [], "supersedes": None}
        body["producer"] = proposal()["producer"]
    elif operation == "insights.transition":
        body |= move(rng.choice(["confirmed", "rejected", "proposed"]), reason=body.get("reason"))
    elif operation == "resume.describe":
        body.pop("apiVersion", None)
        body |= {"sessionId": "open", "match": rng.choice([None, {"eventId": "open-0"}])}
    elif operation == "resources.history":
        body["id"] = rng.choice(["h1", "session:open"])
    else:
        _give_it_a_query(rng, body)


def _give_it_a_query(rng, body):
    query = random_query(rng, rng.choice(SHAPES))
    for key in ["plan", "apiVersion", *(key for key in sorted(body) if rng.random() < 0.6)]:
        body.pop(key, None)
    body |= {"query": {"sessionql": query.text}, "parameters": query.parameters}


def _conforms(schema, model, data):
    components = schema.raw_schema["components"]
    Draft202012Validator({"$ref": f"#/components/schemas/{model}", "components": components}).validate(data)
