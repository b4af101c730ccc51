"""Deliveries that a sink finally failed to take: put aside, listed, and sent again or discarded."""

from collections.abc import Callable, Iterator

from agents.clock import wall_clock
from agents.sinks.wording import STATUS_OF
from pipeline.ordering import int_key
from tables.sink_ledger import Ledger, Outgoing, Parked, Queued, Route

Chosen = Callable[[Outgoing], bool]
Place = tuple[Route, bytes, Parked]
_PAGE = 200


def park(ledger: Ledger, sink: str, outgoing: Outgoing, cause: str) -> None:
    # A `leave` that the log does not have bears the seq of the delivery that it follows.
    name = int_key(outgoing.seq) + bytes([outgoing.kind == "leave"])
    ledger.parked.put(Route(sink, outgoing.incarnation), name, Parked(outgoing, wall_clock(), cause))


def parked_routes(ledger: Ledger, chosen: Chosen) -> list[Route]:
    """`chosen` may look only at what all deliveries of a subscription have in common."""
    parked = ledger.parked
    routes = (route for sink in list(parked.sizes) for route in parked.routes(sink))
    return [route for route in routes if chosen(parked.page(route, 1)[0][1].outgoing)]


def parked_in(ledger: Ledger, route: Route, start: bytes = b"") -> Iterator[Place]:
    while page := ledger.parked.page(route, _PAGE, start):
        yield from ((route, name, parked) for name, parked in page)
        start = page[-1][0] + b"\0"


def discard(ledger: Ledger, places: list[Place]) -> None:
    for route, name, _ in places:
        ledger.parked.put(route, name, None)


def send_again(ledger: Ledger, places: list[Place], restate: bool) -> None:
    """With `restate`, an alert that has moved on since is then put right, lest it fire for ever."""
    now, last_said = wall_clock(), dict[tuple[Route, str], Outgoing]()
    discard(ledger, places)
    for route, _, parked in places:
        outgoing = parked.outgoing
        ledger.queue.append(route, Queued(outgoing, now))
        if restate and outgoing.alert and outgoing.kind in STATUS_OF:
            last_said[route, outgoing.alert.key] = outgoing
    for (route, _), outgoing in last_said.items():
        ledger.queue.append(route, Queued(outgoing, now, restates=True))
