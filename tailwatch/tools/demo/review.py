"""The demo's reviewer. Through the HTTP API, it confirms the first insight that a subscription proposes."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

import aiohttp

Say = Callable[[str, str, str], None]
"""Prints one line, given a principal, what happened, and the details."""

REVIEWER = "alice"


async def review_one(url: str, tokens: Mapping[str, str], say: Say, wait: bool) -> None:
    async with aiohttp.ClientSession(url, raise_for_status=True) as session:

        async def ask(principal: str, method: str, path: str, body: object = None) -> Any:
            headers = {"Authorization": f"Bearer {tokens[principal]}"}
            async with session.request(method, path, json=body, headers=headers) as answer:
                return await answer.json()

        async def show_context(principal: str) -> None:
            insights = (await ask(principal, "GET", "/v1/context"))["insights"]
            say(principal, "context", "; ".join(each["statement"] for each in insights) or "(empty)")

        while not (proposed := (await ask(REVIEWER, "GET", "/v1/context?status=proposed"))["insights"]):
            if not wait:
                return
            await asyncio.sleep(0.5)
        insight = proposed[-1]
        path = f"/v1/insights/{insight['insightId']}"
        say(REVIEWER, "proposed", insight["statement"])
        await show_context(REVIEWER)
        for exhibit in (await ask(REVIEWER, "GET", f"{path}/evidence"))["evidence"]:
            was, now = (exhibit["event"][side]["data"]["cluster_status"] for side in ("previous", "resource"))
            say(REVIEWER, "evidence", f"event {exhibit['eventId'][-12:]}: {was} -> {now}")
        change = {
            "status": "confirmed",
            "expectedRevision": insight["revision"],
            "reason": "the evidence agrees",
        }
        say(REVIEWER, "confirmed", (await ask(REVIEWER, "POST", f"{path}/transitions", change))["reason"])
        for principal in tokens:
            await show_context(principal)
