"""A file holds no insights, so a query that needs some subscribes on a host in this process."""

import asyncio

from tests.security import stage
from tests.security.plot import move, opening, proposal
from tests.security.worlds import Case

# The statement, its subject, and the statuses that it goes through. recipes.md describes them.
INSIGHTS = [
    ("eu-1 fails after each upgrade", "workspace", "prod", ["confirmed"]),
    ("nobody has reviewed this", "workspace", "prod", []),
    ("this is wrong", "workspace", "prod", ["rejected"]),
    ("this is about another workspace", "workspace", "staging", ["confirmed"]),
    ("this is about a host", "host", "prod", ["confirmed"]),
    ("eu-2 is short of nodes", "workspace", "prod", ["confirmed", "superseded"]),
]


def deliveries_of(query, parameters, folder):
    async def run():
        async with stage.running_world(folder, Case({}, 10_000, [], [], 0, 1)) as world:
            evidence, ops = opening(0)[0], world.reader("ops")
            await world.play([evidence], evidence.arrival)
            for statement, kind, name, statuses in INSIGHTS:
                body = proposal(statement=statement, subject={"type": kind, "id": name})
                made = await ops.ask("insights.append", body)
                for revision, status in enumerate(statuses, 1):
                    moved = await ops.ask("insights.transition", move(status, revision), made["insightId"])
                    assert moved["status"] == status
            return await ops.replay(
                "subscribe", {"query": query, "parameters": parameters, "start": "earliest"}
            )

    *events, (last, _) = asyncio.run(run())
    assert last == "caught_up"
    return [delivery for _, delivery in events]
