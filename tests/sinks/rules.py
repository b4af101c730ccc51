from tests.support.records import change

FAILED = (
    'from resources | where resource.data.status = "FAILED" | project resource.id as id, resource.data.n as n'
)
IDS = 'from events | where resource.type = "host" | project resource.id as id'


def rule(name, query, sinks, more=""):
    return f"""
        [subscriptions.{name}]
        principal = "alice"
        query = '{query}'
        sinks = {sinks!r}
        {more}
    """


def failed(resource, n=0, **options):
    return change(resource, {"status": "FAILED", "n": n}, **options)


def ready(resource, **options):
    return change(resource, {"status": "READY"}, **options)
