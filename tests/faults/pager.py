"""The receiver of the throttled webhook."""

import json

from tests.support.receivers import HttpReceiver


class Pager(HttpReceiver):
    def pages(self):
        """Not verified, since a sender whose clock is wrong signs with that time."""
        return [
            json.loads(request.body)["data"]
            for request in list(self.requests)
            if len(request.body) == int(request.headers["Content-Length"])  # else its sender was killed
        ]
