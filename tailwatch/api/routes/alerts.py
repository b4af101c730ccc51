"""What is firing, and what is about to."""

from tailwatch.api.handling.route import Routes

routes = Routes()
