"""Every route that needs a token. The server and the OpenAPI document are both made from this table."""

from tailwatch.api.routes import (
    admin,
    alerts,
    capabilities,
    context,
    dead_letters,
    deliveries,
    diff,
    events,
    fates,
    history,
    insights,
    language,
    parked,
    pauses,
    progress,
    query,
    resume,
    seed,
    status,
    subscribe,
    subscriptions,
    why,
)

_MODULES = (
    subscribe, query, history, alerts, subscriptions, pauses, deliveries, fates, progress, why, diff, parked,
    insights, context, resume, events, seed, dead_letters, admin, status, capabilities, language,
)  # fmt: skip
ROUTES = tuple(route for module in _MODULES for route in module.routes)
