"""What the fixture of each stored format holds. Add to it for a new format, and change nothing."""

from pathlib import Path

from tests.support.insight_site import RIGHTS

FIXTURES = Path(__file__).with_name("fixtures")
TOPICS = {"log": 1, "resources-changelog": 1, "insights": 1, "state-changelog": 2, "deliveries": 2}
VIEW = 'from resources | where resource.data.status = "FAILED" | project resource.id as id'
IDS = 'from events | where resource.type = "host" | project resource.id as id'
QUERIES = {
    "view": VIEW,
    "census": 'from resources | where resource.type = "host" | group by resource.data.status as status'
    " | summarize count() as n, max(resource.data.n) as most",
    "largest": "from events | where resource.data.n > 0 | sort by resource.data.n desc | limit 2"
    " | project resource.id as id",
    "window": "from events | where resource.data.n > 0 | window 31d | summarize sum(resource.data.n) as total"
    " | project total",
    "silence": 'from events | match a: resource.data.status = "FAILED"'
    ' then not resource.data.status = "READY" within 31d | project a.resource.id as id',
}


def prepare(site, receiver):
    """Nothing may expire, however old the fixture is when it is read."""
    forever = "\n".join(f'{name} = "36500d"' for name in ("log", "deliveries", "insights", "parked"))
    site.set_grants(**RIGHTS)
    site.configure(
        f'[retention]\n{forever}\n[[keyring.keys]]\nid = "k"\nsecret = "{"k" * 32}"\n'
        + receiver.webhook("hook")
    )
    return site
