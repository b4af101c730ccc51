import asyncio
from dataclasses import replace
from random import Random

from tests.security import stage, worlds


def test_the_quota_of_queries_is_each_principals_own(tmp_path, monkeypatch):
    stage.take_control(monkeypatch)

    async def run():
        case = replace(worlds.random_case(Random(0)), queries=[])
        async with stage.running_world(tmp_path / "world", case) as world:
            quota, waiting, released = (
                world.host.node.settings.quotas.queries,
                asyncio.Queue(),
                asyncio.Event(),
            )

            async def catch_up():
                waiting.put_nowait(None)
                await released.wait()

            world.host.catch_up = catch_up
            alice, body = world.reader("alice"), {"query": "from events"}
            slow = body | {"freshness": {"kind": "wait", "timeoutMs": 60_000}}
            held = asyncio.gather(*(alice.ask("query", slow) for _ in range(quota)))
            for _ in range(quota):
                await waiting.get()
            assert (await alice.ask("query", body))["error"]["code"] == "resource_limit"
            assert (await world.reader("neighbour").ask("query", body))["rows"] == []
            released.set()
            assert all(answer["rows"] == [] for answer in [*await held, await alice.ask("query", body)])

    asyncio.run(run())
