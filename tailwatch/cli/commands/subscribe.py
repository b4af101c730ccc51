"""`tailwatch subscribe`: print a server's stream."""

import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from tailwatch.cli.errors import FAILED, fail, printable, reader_left
from tailwatch.cli.printing.output import Output
from tailwatch.cli.support.cursor_file import CursorFile
from tailwatch.cli.support.options import refusal
from tailwatch.cli.support.remote import RETRY_SECONDS, as_own, as_own_warning, status_of
from tailwatch.client import ApiError, ApiWarning, CaughtUp, Client, Delivery, Stream
from tailwatch.client.transport import Token
from tailwatch.pipeline.basics.errors import TailwatchError

_MOST_UNSAVED = 1000


class Wanted(NamedTuple):
    """The subscription that the flags ask for, and where to begin."""

    query: str | None
    parameters: dict[str, Any]
    secrets: dict[str, Any]
    name: str | None
    start: str | None
    cursor: str | None
    follow: bool


class _Signals:
    """Ends the run on a signal, but not between printing and saving the cursor.

    A second signal ends it at once.
    """

    def __init__(self) -> None:
        self._is_held, self._status = False, 0
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._receive)

    @contextmanager
    def held(self) -> Iterator[None]:
        self._is_held = True
        yield
        self._is_held = False
        if self._status:
            raise SystemExit(self._status)

    def _receive(self, number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        self._status = 128 + number
        if not self._is_held:
            raise SystemExit(self._status)


class _Printer:
    """Prints deliveries, and saves the cursor only afterwards, so a crash can repeat some but skips none."""

    def __init__(self, cursor_file: CursorFile | None, as_json: bool) -> None:
        self._cursor_file, self._as_json = cursor_file, as_json
        self._output, self._signals = Output(as_json), _Signals()
        self._unprinted: list[Delivery] = []
        self._unsaved: str | None = None
        self._trouble: str | None = None
        self._warned: list[ApiWarning] = []

    def warn(self, warnings: Iterable[ApiWarning], query: str | None) -> None:
        for warning in warnings:
            if warning not in self._warned:
                self._warned.append(warning)
                self._output.warn(as_own_warning(warning, query))

    def print_all(self, client: Client, stream: Stream, wanted: Wanted) -> None:
        has_asked, stream.on_drained = False, self._flush
        try:
            for event in stream.events():
                if self._trouble:
                    self._trouble = None
                    self._output.complain("connected")
                self._unsaved = stream.cursor
                if isinstance(event, Delivery):
                    self._unprinted.append(event)
                if isinstance(event, CaughtUp) or len(self._unprinted) >= _MOST_UNSAVED:
                    self._flush()
                if isinstance(event, CaughtUp):
                    self.warn([] if has_asked else _ask_for_warnings(client, wanted), wanted.query)
                    self.warn(event.warnings, wanted.query)
                    has_asked = True
                    if wanted.follow and not self._as_json:
                        self._output.complain("caught up; waiting for more")
        except ApiError:
            self._flush()
            raise

    def note_retry(self, error: ApiError) -> None:
        self._flush()
        if self._trouble != error.code:
            self._trouble = error.code
            self._output.complain(f"{error}; trying again")

    def _flush(self) -> None:
        with self._signals.held():
            self._output.deliver(self._unprinted)
            self._output.flush()
            if self._cursor_file and self._unsaved:
                self._cursor_file.save(self._unsaved)
            self._unprinted, self._unsaved = [], None


def run_subscribe(
    urls: Sequence[str],
    token: Token,
    ca_file: Path | None,
    wanted: Wanted,
    cursor_path: Path | None,
    as_json: bool,
    principal: str | None = None,
) -> int:
    cursor_file = CursorFile(cursor_path) if cursor_path else None
    if cursor_file and wanted.cursor is None:
        wanted = wanted._replace(cursor=cursor_file.cursor)
    printer, stream = _Printer(cursor_file, as_json), None
    try:
        client = Client(
            urls,
            token,
            ca_file=ca_file,
            retry_for=RETRY_SECONDS,
            on_retry=printer.note_retry,
            principal=principal,
        )
        with _open(client, wanted, printer) as stream:
            printer.print_all(client, stream, wanted)
    except BrokenPipeError:
        return reader_left()
    except OSError as error:
        fail(TailwatchError("resource_limit", f"the run failed: {error}"), FAILED, as_json)
    except ApiError as error:
        if error.cursor and not as_json:
            print(f"to go on: --cursor {printable(error.cursor)}", file=sys.stderr)
        status = FAILED if stream and stream.has_begun else status_of(error)
        fail(as_own(error, wanted.query), status, as_json)
    return 0


def _ask_for_warnings(client: Client, wanted: Wanted) -> list[ApiWarning]:
    """Fetches the warnings that the stream does not carry. A failure here does not end the stream."""
    with suppress(ApiError):
        if wanted.query is None:
            return [
                warning for each in client.progress() if each.name == wanted.name for warning in each.warnings
            ]
        if wanted.name is None:  # With a name, they came in the answer to the PUT.
            return client.explain(wanted.query, wanted.parameters, secret_parameters=wanted.secrets).warnings
    return []


def _open(client: Client, wanted: Wanted, printer: _Printer) -> Stream:
    query, parameters, secrets, name, start, cursor, follow = wanted
    if name is None:
        assert query is not None
        return client.subscribe(
            query,
            parameters,
            secret_parameters=secrets,
            start=start or "earliest",
            cursor=cursor,
            follow=follow,
        )
    if query is not None:
        # Running the same command again must neither restart the subscription nor change how it alerts.
        existing = next((each for each in client.list_subscriptions() if each.name == name), None)
        stored = client.put_subscription(
            name,
            query,
            parameters,
            secret_parameters=secrets,
            start=start or (existing.start if existing else "earliest"),
            sinks=existing.sinks if existing else [],
            alert=existing.alert if existing else None,
        )
        printer.warn(stored.warnings, query)
        return client.deliveries(name, cursor=cursor, follow=follow)
    if parameters or secrets:
        raise refusal("parameters need --query or --query-file")
    if start not in (None, "earliest", "now"):
        raise refusal("with --name and no query, --start is earliest or now")
    return client.deliveries(
        name, start="now" if start == "now" else "earliest", cursor=cursor, follow=follow
    )
