"""Why a rule did or did not fire for a resource."""

from tailwatch.api.handling.route import Routes

routes = Routes()
