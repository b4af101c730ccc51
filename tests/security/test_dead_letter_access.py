"""Dead letters are for a principal who sees everything."""


def test_each_use_and_refusal_is_audited(serve):
    site = serve().start()
    for principal in ("alice", "ops"):
        site.api(principal).request("POST", "/v1/dead-letters/replay", {"ids": [0]})
    noted = site.until(lambda: len(site.audit()) == 2 and site.audit())
    assert [(each["operation"], each["actor"], each["outcome"]) for each in noted] == [
        ("dead_letters.replay", "alice", "permission_denied"),
        ("dead_letters.replay", "ops", "ok"),
    ]
