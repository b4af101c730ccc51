"""What a changed rule would fire, resolve and keep."""

from tailwatch.api.handling.route import Routes

routes = Routes()
