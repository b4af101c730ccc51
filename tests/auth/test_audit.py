import asyncio

from tailwatch.agents.audit.trail import AuditRecord, AuditTrail


class SlowTrail(AuditTrail):
    def __init__(self):
        super().__init__()
        self.has_begun, self.written = asyncio.Event(), []

    async def append(self, lines):
        self.has_begun.set()
        await asyncio.sleep(0.01)
        self.written += lines


def test_closing_waits_for_the_write_that_is_under_way():
    async def written_by_the_close():
        trail = SlowTrail()
        trail.note(AuditRecord("2026-05-14T15:30:00Z", "stream.end", None))
        await trail.has_begun.wait()
        await trail.close()
        return list(trail.written)

    assert len(asyncio.run(written_by_the_close())) == 1
