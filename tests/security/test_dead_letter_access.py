"""Dead letters are for a principal who sees everything. All others get one refusal, whatever there is."""

from tests.security.probes import probe


def _refused(operation, body):
    @probe(operation)
    async def ask(reader, case):
        yield
        assert (await reader.ask(operation, body))["error"]["code"] == "permission_denied"


_refused("dead_letters.list", {"records": True})
_refused("dead_letters.replay", {"ids": [0]})
_refused("dead_letters.mended", {})


def test_each_use_and_refusal_is_audited(serve):
    site = serve().start()
    for principal in ("alice", "ops"):
        site.api(principal).request("POST", "/v1/dead-letters/replay", {"ids": [0]})
    noted = site.until(lambda: len(site.audit()) == 2 and site.audit())
    assert [(each["operation"], each["actor"], each["outcome"]) for each in noted] == [
        ("dead_letters.replay", "alice", "permission_denied"),
        ("dead_letters.replay", "ops", "ok"),
    ]
