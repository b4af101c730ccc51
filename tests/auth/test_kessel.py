import asyncio
import logging
import time
from contextlib import asynccontextmanager

import pytest

from tailwatch.auth.kessel import KesselGrants
from tailwatch.config.kessel import Kessel
from tailwatch.pipeline.access.grants import Grants
from tailwatch.pipeline.basics.errors import TailwatchError
from tests.auth.driving import Clock, in_loop, until
from tests.support.kessel import KesselServer
from tests.support.oidc import Authority, Issuer

DELAY = 30
MANY = [f"w{number}" for number in range(2500)]


@pytest.fixture
def server():
    with KesselServer() as running:
        running.grant("ann", "prod")
        yield running


@pytest.fixture
def secured(tmp_path):
    authority = Authority(tmp_path)
    with Issuer(authority) as issuer, KesselServer(authority, issuer) as running:
        running.grant("ann", "prod")
        yield running


@pytest.fixture
def clock():
    return Clock()


@asynccontextmanager
async def asking(server, clock, changed=lambda: None, delay=DELAY, **more):
    grants = KesselGrants(Kessel(**server.settings(**more)), delay, changed, clock=clock)
    task = asyncio.create_task(grants.run())
    await asyncio.sleep(0)
    try:
        yield grants
    finally:
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert not [each for each in asyncio.all_tasks() if "KesselGrants" in repr(each.get_coro())]


def hosts(*workspaces):
    return Grants(workspaces=dict.fromkeys(workspaces, frozenset({"host"})))


async def unavailable(grants, principal="ann"):
    with pytest.raises(TailwatchError) as caught:
        await grants.resolve(principal)
    assert caught.value.code == "unavailable"


def listings(server):
    return [each.relation for each in server.requests if not each.pagination.continuation_token]


async def sweeps():
    await asyncio.sleep(0.3)


@in_loop
async def test_each_permission_is_listed_once_for_all_its_types_and_callers(server, clock):
    server.grant("ann", "prod", "dev", permission="k8s_view")
    permissions = {"host": "inventory_host_view", "k8s_cluster": "k8s_view", "k8s_policy": "k8s_view"}
    async with asking(server, clock, permissions=permissions) as grants:
        first, *others = await asyncio.gather(*[grants.resolve("ann") for _ in range(20)])
        assert all(other is first for other in others)
        assert first.workspaces == {"prod": set(permissions), "dev": {"k8s_cluster", "k8s_policy"}}
        assert not first.allow("prod", "service")
        assert listings(server) == ["inventory_host_view", "k8s_view"]
        assert await grants.resolve("nobody") == Grants()
    assert not any(request.HasField("consistency") for request in server.requests)


@pytest.mark.parametrize(("count", "page_size"), [(1000, 1000), (2500, 1000), (10, 3)])
@in_loop
async def test_all_pages_are_followed(server, clock, count, page_size):
    server.page_size = page_size
    server.grant("bob", *MANY[:count])
    async with asking(server, clock) as grants:
        assert await grants.resolve("bob") == hosts(*MANY[:count])


@pytest.mark.parametrize("count", [0, 1, 3, 4])
@in_loop
async def test_a_listing_that_breaks_off_is_never_used(server, clock, count):
    server.page_size = 3
    server.grant("ann", *MANY[:5])
    server.fail_after(count)
    async with asking(server, clock) as grants:
        await unavailable(grants)
        assert grants.current("ann") is None
        server.recover()
        assert await grants.resolve("ann") == hosts("prod", *MANY[:5])


@in_loop
async def test_a_token_that_does_not_advance_is_a_failure(server, clock):
    server.repeat_pages()
    async with asking(server, clock) as grants:
        await unavailable(grants)
    assert len(server.requests) == 2


@in_loop
async def test_asking_is_enough_and_only_changes_are_announced(server, clock):
    changes = []
    async with asking(server, clock, lambda: changes.append(grants.current("ann"))) as grants:
        assert grants.current("ann") is None
        await until(lambda: changes)
        clock.now += DELAY / 3
        await until(lambda: len(server.requests) == 4)
        clock.now += DELAY / 3
        server.revoke("ann")
        assert grants.current("ann") is changes[0]
        await until(lambda: len(changes) == 2)
        assert changes == [hosts("prod"), Grants()]


@in_loop
async def test_age_counts_from_the_start_of_the_listing(server, clock):
    server.hang()
    async with asking(server, clock) as grants:
        waiting = asyncio.create_task(grants.resolve("ann"))
        await until(lambda: server.requests)
        clock.now = 5
        server.recover()
        await waiting
        clock.now = DELAY - 0.001
        assert grants.current("ann") == hosts("prod")
        clock.now = DELAY
        assert grants.current("ann") is None


@in_loop
async def test_an_answer_that_is_too_old_when_it_comes_is_not_used(server, clock):
    server.hang()
    async with asking(server, clock) as grants:
        waiting = asyncio.create_task(unavailable(grants))
        await until(lambda: server.requests)
        clock.now = DELAY
        server.recover()
        await waiting


@in_loop
async def test_an_outage_lapses_the_grants_and_is_logged_once_each_way(server, clock, caplog):
    caplog.set_level(logging.INFO, "tailwatch")
    changes = []
    async with asking(server, clock, lambda: changes.append(1)) as grants:
        before = await grants.resolve("ann")
        await grants.resolve("bob")
        server.stop()
        clock.now = DELAY / 2
        await until(lambda: caplog.records)
        assert grants.current("ann") is before
        clock.now = DELAY
        await unavailable(grants)
        await unavailable(grants, "bob")
        server.start()

        def back():
            clock.now += 0.02
            return grants.current("ann") is not None and grants.current("bob") is not None

        await until(back)
        assert grants.current("ann") is before and len(changes) == 4
    assert [record.levelname for record in caplog.records] == ["WARNING", "INFO"]


@in_loop
async def test_a_failure_is_not_tried_again_before_its_pause(server, clock):
    server.fail_after(0)
    async with asking(server, clock) as grants:
        await unavailable(grants)
        await sweeps()
        assert len(server.requests) == 1
        clock.now += 1
        await until(lambda: len(server.requests) == 2)


@pytest.mark.parametrize("principal", ["ann@example.com", "f:1:ann", "a.b", "zoë", "a b", "ann "])
@in_loop
async def test_a_principal_that_spicedb_cannot_name_is_refused_and_is_no_outage(
    server, clock, caplog, principal
):
    async with asking(server, clock) as grants:
        for _ in range(3):
            with pytest.raises(TailwatchError, match="cannot name this principal") as caught:
                await grants.resolve(principal)
            assert caught.value.code == "permission_denied"
            assert grants.current(principal) == Grants()
            assert await grants.resolve("ann") == hosts("prod")
            clock.now += DELAY
        assert await grants.resolve("auth0|a-b_c=+/1") == Grants()
        assert grants.lapsed == 0 and grants.findings.unnameable_principals == [principal]
    assert "Kessel at" not in caplog.text


def test_a_domain_that_spicedb_cannot_name_is_refused():
    with pytest.raises(ValueError, match="an id in SpiceDB"):
        Kessel(address="127.0.0.1:9000", domain="example.com")


@pytest.mark.parametrize("lacking", ["k8s_view", "K8s-View"])
@in_loop
async def test_a_permission_that_the_schema_lacks_denies_its_types_alone(server, clock, caplog, lacking):
    permissions = {"k8s_policy": lacking, "host": "inventory_host_view", "k8s_cluster": lacking}
    async with asking(server, clock, permissions=permissions) as grants:
        for _ in range(2):
            assert await grants.resolve("ann") == hosts("prod")
            clock.now += DELAY
        assert grants.lapsed == 0
        assert grants.findings.missing_permissions == {lacking: ["k8s_cluster", "k8s_policy"]}
    assert caplog.text.count(lacking) == 1


@in_loop
async def test_a_missing_permission_is_found_before_anyone_asks_and_works_once_it_is_added(server, clock):
    async with asking(server, clock, permissions={"k8s_cluster": "k8s_view"}) as grants:
        await until(lambda: grants.findings.missing_permissions)
        server.grant("ann", "prod", permission="k8s_view")
        clock.now += DELAY / 3
        await until(lambda: not grants.findings.missing_permissions)
        assert (await grants.resolve("ann")).allow("prod", "k8s_cluster")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("FAILED_PRECONDITION", "object definition `rbac/workspace` not found"),
        ("FAILED_PRECONDITION", "relation/permission `t_parent` not found under definition `rbac/workspace`"),
        (
            "FAILED_PRECONDITION",
            "relation/permission `inventory_host_view` not found under definition `rbac/role`",
        ),
        ("FAILED_PRECONDITION", "datastore is not migrated"),
        ("INVALID_ARGUMENT", "the cursor provided does not have the same arguments as the original API call"),
        ("PERMISSION_DENIED", "meta authorization denied"),
        ("NOT_FOUND", "resource not found"),
        ("UNKNOWN", "failed to load schema file"),
        ("UNIMPLEMENTED", "unknown service"),
        ("UNAVAILABLE", "`inventory_host_view` not found under definition `rbac/workspace`"),
    ],
)
@in_loop
async def test_any_other_error_is_an_outage_and_withdraws_nothing(server, clock, code, message):
    changes = []
    async with asking(server, clock, lambda: changes.append(grants.current("ann"))) as grants:
        await grants.resolve("ann")
        server.fail_with(code, message)
        clock.now += 20 * DELAY
        await unavailable(grants)
        assert grants.lapsed == 1 and not any(grants.findings)
    assert changes == [hosts("prod")]


@in_loop
async def test_allow_all_mode_is_noticed_and_grants_nothing(server, clock, caplog):
    server.allow_all = True
    async with asking(server, clock) as grants:
        await until(lambda: grants.findings.allows_all)
        assert await grants.resolve("ann") == Grants()
        server.allow_all = False
        clock.now += DELAY / 3
        await until(lambda: not grants.findings.allows_all)
        clock.now += DELAY
        await sweeps()
        assert len(server.checks) == 2
    assert caplog.text.count("allow-all") == 1


@in_loop
async def test_a_hung_kessel_meets_a_deadline(server):
    server.hang()
    async with asking(server, time.monotonic, delay=0.3) as grants, asyncio.timeout(5):
        await unavailable(grants)


@in_loop
async def test_fetches_are_bounded_and_end_with_the_run(server, clock):
    server.hang()
    async with asking(server, clock) as grants:
        for number in range(100):
            grants.current(f"p{number}")
        waiting = asyncio.create_task(unavailable(grants))
        await until(lambda: len(server.requests) >= 16)
        await sweeps()
        assert len(server.requests) == 16
    await waiting
    await unavailable(grants)


@in_loop
async def test_an_unused_principal_is_forgotten(server, clock):
    async with asking(server, clock) as grants:
        before = await grants.resolve("ann")
        clock.now = 5 * DELAY
        await sweeps()
        assert len(listings(server)) == 1
        assert await grants.resolve("ann") is not before


@pytest.mark.parametrize("discover", [True, False])
@in_loop
async def test_oauth2_over_tls_reuses_and_renews_its_token(secured, clock, discover):
    issuer = secured.issuer
    more = {} if discover else {"issuer": None, "token_url": f"{issuer.url}/token"}
    async with asking(secured, clock, **more) as grants:
        assert await asyncio.gather(grants.resolve("ann"), grants.resolve("bob")) == [hosts("prod"), Grants()]
        assert issuer.requests["/token"] == 1
        clock.now += issuer.access_lifetime / 2
        await grants.resolve("ann")
        assert issuer.requests["/token"] == 2
        issuer.access_tokens.clear()
        assert await grants.resolve("cy") == Grants()
        assert issuer.requests["/token"] == 3


@in_loop
async def test_no_secret_is_logged(secured, clock, caplog):
    caplog.set_level(logging.DEBUG)
    async with asking(secured, clock, client_secret="hunter2") as grants:
        await unavailable(grants)
    secured.issuer.answers["/token"] = 200, {"access_token": "hunter3"}, {}
    async with asking(secured, clock) as grants:
        await unavailable(grants)
    assert "status 401" in caplog.text and "UNAUTHENTICATED" in caplog.text
    assert "hunter" not in caplog.text


@in_loop
async def test_an_untrusted_kessel_is_not_asked(tmp_path, clock):
    with KesselServer(Authority(tmp_path)) as server:
        async with asking(server, clock, ca_file=Authority(tmp_path).ca_file) as grants:
            await unavailable(grants)
        assert not server.requests
