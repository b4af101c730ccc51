"""What became of a subscription's deliveries at each sink."""

from tailwatch.api.handling.route import Routes

routes = Routes()
