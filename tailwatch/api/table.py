"""Every route that needs a token. The server and the OpenAPI document are both made from this table."""

from tailwatch.api.routes import (
    admin,
    capabilities,
    context,
    dead_letters,
    deliveries,
    events,
    history,
    insights,
    language,
    parked,
    progress,
    query,
    resume,
    seed,
    status,
    subscribe,
    subscriptions,
)

_MODULES = (
    subscribe, query, history, subscriptions, deliveries, progress, parked, insights, context, resume,
    events, seed, dead_letters, admin, status, capabilities, language,
)  # fmt: skip
ROUTES = tuple(route for module in _MODULES for route in module.routes)
