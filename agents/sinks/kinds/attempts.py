"""Find out which recipients took a message, so that a retry goes only to the others.

Apprise reports only whether all of a service's recipients took a message. So this module wraps requests and
smtplib, and notes their answers while a plugin sends. Their other users are not affected.
"""

import smtplib
from collections.abc import Hashable, Sequence
from contextvars import ContextVar
from email.utils import parseaddr
from typing import Any

import requests
from urllib3.exceptions import ProtocolError

from tailwatch.agents.sinks.base import DownError, SinkError, UnacceptableError, UnansweredError
from tailwatch.agents.sinks.kinds.endpoint import failure_of

_PASSING = (408, 425, 429)
"""The 4xx statuses that are temporary, and so do not count as a recipient's refusal."""


class Progress:
    """How far one message has got at one service, over all attempts."""

    def __init__(self) -> None:
        self.is_done = False
        self.has_arrived = False
        """Whether any recipient has taken it."""
        self.settled: set[Hashable] = set()
        """The recipients that have taken it, or have refused it for good."""
        self.refused: dict[str, str] = {}
        """The answer of each recipient that refused. Only mailboxes are named, as others may be secret."""


class Attempt:
    """One call of a plugin. It calls `is_delivered` before each recipient, which shows who answers next."""

    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self._turn: Hashable = None
        self._answers: dict[Hashable, requests.Response | SinkError] = {}

    def is_settled(self, slot: Hashable, is_recipient: bool) -> bool:
        self._turn = slot if is_recipient else None
        return slot in self.progress.settled

    def settle(self, slot: Hashable) -> None:
        self.progress.settled.add(slot)
        self._answers.pop(slot, None)

    def note(self, answer: requests.Response | SinkError) -> None:
        self._answers[self._turn] = answer

    def failure(self, otherwise: SinkError) -> SinkError | None:
        """Why the plugin failed. None if it was only for recipients that have refused for good.

        Once one recipient has taken the message, the login and the message are known to be good. A refusal
        is then the recipient's own, and final.
        """
        progress, errors, has_refusals = self.progress, list[SinkError](), False
        for slot, answer in self._answers.items():
            if isinstance(answer, SinkError):
                errors.append(answer)
            elif slot is not None and progress.has_arrived and _is_refusal(answer.status_code):
                progress.settled.add(slot)
                cause = f"HTTP {answer.status_code}" + (" with an error" if answer.ok else "")
                progress.refused[f"recipient {len(progress.refused) + 1}"], has_refusals = cause, True
            elif answer.status_code >= 300:
                errors.append(failure_of(answer.status_code, answer.headers.get("Retry-After")))
        return most_pressing(errors) if errors else None if has_refusals else otherwise


current: ContextVar[Attempt | None] = ContextVar("attempt", default=None)


def most_pressing(errors: Sequence[SinkError]) -> SinkError:
    """Choose the error to report. A retryable one goes first, and then the one with the longest pause."""
    error = max(errors, key=lambda each: (not isinstance(each, UnacceptableError), each.retry_after))
    is_unanswered = any(isinstance(each, UnansweredError) for each in errors)
    return UnansweredError(str(error), error.retry_after) if is_unanswered else error


def _is_refusal(status: int) -> bool:
    """Some services, such as Slack's API, answer 200 and put the error in the body."""
    return status < 300 or (400 <= status < 500 and status not in _PASSING)


def _send_overheard(session: requests.Session, request: Any, **options: Any) -> requests.Response:
    """Replaces `Session.send`: it notes the answer, and keeps plugins from following redirects."""
    if (attempt := current.get()) is None:
        return _send(session, request, **options)
    try:
        answer = _send(session, request, **options | {"allow_redirects": False})
    except requests.RequestException as error:
        is_cut_off = any(isinstance(cause, ProtocolError) for cause in error.args)
        went_out = is_cut_off or not isinstance(error, requests.ConnectionError)
        attempt.note(UnansweredError("no answer") if went_out else DownError("cannot connect"))
        raise
    attempt.note(answer)
    return answer


def _sendmail_overheard(smtp: smtplib.SMTP, sender: str, recipients: Any, *rest: Any, **options: Any) -> Any:
    """Replaces `SMTP.sendmail`: it notes the answers, and sends to each mailbox only once.

    Apprise sends a mail for each `to`, and each of them to all of `cc` and `bcc`.
    """
    if (attempt := current.get()) is None:
        return _sendmail(smtp, sender, recipients, *rest, **options)
    progress = attempt.progress
    left = [address for each in recipients if (address := parseaddr(each)[1]) not in progress.settled]
    if not left:
        return {}
    try:
        refusals = _sendmail(smtp, sender, left, *rest, **options)
        taken = set(left) - set(refusals)
    except smtplib.SMTPRecipientsRefused as error:
        refusals, taken = error.recipients, set()
    except smtplib.SMTPDataError as error:
        refusals, taken = dict.fromkeys(left, (error.smtp_code, b"")), set()
    except smtplib.SMTPResponseException as error:  # such as a refused sender, which the operator can mend
        attempt.note(SinkError(f"SMTP {error.smtp_code}"))
        raise
    except OSError:
        attempt.note(UnansweredError("no answer from the mail server"))
        raise
    final = {address: f"SMTP {code}" for address, (code, _) in refusals.items() if code >= 500}
    progress.has_arrived |= bool(taken)
    progress.refused |= final
    progress.settled |= {*taken, *final}
    passing = {address: answer for address, answer in refusals.items() if address not in final}
    for code, _ in passing.values():
        attempt.note(SinkError(f"SMTP {code}"))
    return passing


_send, _sendmail = requests.Session.send, smtplib.SMTP.sendmail
requests.Session.send = _send_overheard  # type: ignore[method-assign,assignment]
smtplib.SMTP.sendmail = _sendmail_overheard  # type: ignore[method-assign,assignment]
