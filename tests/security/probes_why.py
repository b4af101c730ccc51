"""The noninterference probes of `why`, and of queries of the past. See probes.py."""

from tailwatch.pipeline.basics.times import format_time
from tests.security.probes import RESOURCES, probe


@probe("subscriptions.why")
async def why(reader, case):
    """At rest, since the answer says what has become of the deliveries."""
    yield
    yield
    for number in range(len(case.queries)):
        await reader.replay("subscriptions.deliveries", name=f"s{number}")
    await reader.world.drain("file")
    for number in range(len(case.queries)):
        for at, name in enumerate(RESOURCES):
            if (at + number + case.start) % 5 == 0:
                past = {"asOf": format_time(case.start)} if (at + number) % 2 else {}
                await reader.ask("subscriptions.why", {"id": name} | past, f"s{number}")
    await reader.ask("subscriptions.why", {"id": "h1"}, "ops%2Fs0")
