"""One of Apprise's services: how its text is escaped, how much it takes, and how it tracks an alert."""

import html
import logging
import threading
from collections.abc import Callable
from typing import Any

import requests
from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType, OverflowMode
from apprise.plugins.jira import JIRA_API_LOOKUP
from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP

from tailwatch.agents.sinks.base import SinkError
from tailwatch.agents.sinks.kinds import attempts
from tailwatch.agents.sinks.kinds.attempts import Attempt, Progress
from tailwatch.agents.sinks.text import markup
from tailwatch.agents.sinks.text.messages import Message, body_of, cut
from tailwatch.pipeline.output.templates import LONGEST

# Services are named by their plugin's class, without "Notify".
_KEY_ATTRIBUTES = {
    **dict.fromkeys(
        ("PagerDuty", "GoAlert", "FireHydrant", "ILert", "Squadcast", "OpsiMate", "IncidentIO"), "dedup"
    ),
    "Opsgenie": "alias",
    "Jira": "alias",
    "PagerTree": "thirdparty",
    "SIGNL4": "external_id",
    "Splunk": "entity_id",
}
"""The pagers, which open and close an alert by its key, and the plugin attribute that takes the key."""
_CLOSED_BY_ALIAS = {"Opsgenie": OPSGENIE_API_LOOKUP, "Jira": JIRA_API_LOOKUP}
_NEED_NO_ESCAPES = frozenset("Slack Email SES SendGrid Mailgun JSON XML Form MQTT AMQP Syslog".split())
"""These services have no mentions in their text, and Apprise escapes their markup."""
_LIKE_DISCORD = ("Discord", "Guilded", "Fluxer")
_MARKDOWN_IN_TITLES = (*_LIKE_DISCORD, "Workflows")
_ROOM_FOR_JOINTS = 16
"""Room for what Apprise puts between a title and a body that share one limit."""
_LONGEST_DETAIL = 8000
"""PagerDuty takes 512 KB for a whole event."""
Escape = Callable[[str], str]

# Apprise's warnings quote URLs, which hold the credentials.
logging.getLogger("apprise").propagate = False


class Service:
    """The Apprise plugin for one URL, with the escaping and the limits that its service needs."""

    def __init__(self, url: str, timeout: int) -> None:
        asset = AppriseAsset(service_timeout=0, async_mode=False, http_redirects=False, app_id="Tailwatch")
        plugin: Any = Apprise.instantiate(url, asset=asset)
        if plugin is None:
            raise ValueError('Apprise does not know this URL; try it with: apprise -vv --dry-run "URL"')
        self._plugin, self._apprise = plugin, Apprise(asset=asset)
        self._apprise.add(plugin)
        self.name = type(plugin).__name__.removeprefix("Notify")
        self.is_pager = self.name in _KEY_ATTRIBUTES
        self._own = {name: getattr(plugin, name, None) for name in ("action", "click", "details")}
        """What the operator's URL says, for the settings that change with each message."""
        plugin.socket_connect_timeout = plugin.socket_read_timeout = timeout / 1000
        plugin.is_delivered, plugin.mark_delivered = self._is_delivered, self._mark_delivered
        if plugin.overflow_mode != OverflowMode.SPLIT or self.is_pager:
            plugin.overflow_mode = OverflowMode.TRUNCATE
        if self.name in ("Slack", "Telegram"):  # Apprise's Markdown for them puts backslashes into URLs
            plugin._format_override = None
        if self.name in _LIKE_DISCORD and (pings := getattr(plugin, "ping_payload", None)):
            # only the URL's pings, not the body's
            plugin.ping_payload = lambda *_: pings(" ".join(plugin.ping))
        self._format = plugin.resolve_format(NotifyFormat.TEXT)
        self._escape = self._choose_escape()
        self._url, self._timeout, self._in_use = url, timeout, threading.Lock()
        self._spare: Service | None = None
        """A copy for concurrent sends, since a plugin holds the message that it is sending."""

    def notify(self, message: Message, progress: Progress) -> None:
        """Send the message to the recipients that lack it. This blocks, so it needs a thread of its own."""
        if self._in_use.acquire(blocking=False):
            try:
                self._notify(message, progress)
            finally:
                self._in_use.release()
        else:
            self._spare = self._spare or Service(self._url, self._timeout)
            self._spare.notify(message, progress)

    def _notify(self, message: Message, progress: Progress) -> None:
        attempts.current.set(attempt := Attempt(progress))
        if self._page(message) if self.is_pager else self._send(message):
            progress.has_arrived |= not progress.refused
        else:
            unknown = f"{self._plugin.service_name} could not be reached, or did not take the message"
            if error := attempt.failure(SinkError(unknown)):
                raise error
        progress.is_done = True

    def _choose_escape(self) -> Escape:
        if self.name in _LIKE_DISCORD:
            return markup.as_discord_markdown
        if self._format == NotifyFormat.MARKDOWN or self.name == "Mattermost":
            has_dialect = type(self._plugin).dialect_convert is not NotifyBase.dialect_convert
            return markup.without_tags if has_dialect else markup.as_markdown
        if self.is_pager or self.name in _NEED_NO_ESCAPES:
            return str
        return markup.without_mentions if self._format == NotifyFormat.HTML else markup.without_tags

    def _size(self, text: str) -> int:
        """The length in UTF-16 units, as most services count it, with the escapes that Apprise will add."""
        text = self._escape(text)
        if self._format == NotifyFormat.HTML:
            text = self._plugin.escape_html(text, convert_new_lines=True)
        elif self.name == "Slack":
            text = html.escape(text, quote=False)
        return len(text.encode("utf-16-le")) // 2

    def _send(self, message: Message) -> bool:
        plugin = self._plugin
        room = 2 * LONGEST if plugin.overflow_mode == OverflowMode.SPLIT else plugin.body_maxlen
        has_title = plugin.title_maxlen > 0
        title = cut(message.title, plugin.title_maxlen if has_title else room * 2 // 3, self._size)
        if has_title and title != message.title:
            message = message._replace(description=f"{cut(message.title, room // 3)}\n{message.description}")
        if not has_title or plugin.overflow_amalgamate_title:
            room -= self._size(title) + _ROOM_FOR_JOINTS
        body = self._escape(body_of(message, room, self._size))
        if self._escape is not markup.as_markdown or not has_title or self.name in _MARKDOWN_IN_TITLES:
            title = self._escape(title)
        elif not self.is_pager:
            title = markup.without_tags(title)
        return self._deliver(title, body or title, message.kind)

    def _deliver(self, title: str, body: str, kind: str) -> bool:
        # With no format named, Apprise passes on the text as it is, and so does not escape Markdown twice.
        is_escaped = self._format == NotifyFormat.MARKDOWN or self.name in _LIKE_DISCORD
        body_format = None if is_escaped else NotifyFormat.TEXT
        with self._apprise.notify(body, title, NotifyType(kind), body_format) as taken:
            return bool(taken)

    def _page(self, message: Message) -> bool:
        plugin, own = self._plugin, self._own
        setattr(plugin, _KEY_ATTRIBUTES[self.name], message.key)
        plugin.action = "map" if message.is_resolved else own["action"]
        if hasattr(plugin, "click"):
            plugin.click = own["click"] or message.links.get("Console")
        if self.name in _CLOSED_BY_ALIAS:
            return self._page_by_alias(message)
        if self.name != "PagerDuty":
            return self._send(message)
        # Its summary is the incident's title, which is read out on the phone. All else goes in the details.
        summary = cut(message.title, plugin.body_maxlen, lambda text: len(text.encode()))
        details = {"Description": message.description, **message.links, **message.facts}
        details |= {} if summary == message.title else {"Summary": message.title}
        plugin.details = {name: cut(text, _LONGEST_DETAIL) for name, text in details.items() if text}
        plugin.details |= own["details"] or {}
        return self._deliver("", summary, message.kind)

    def _page_by_alias(self, message: Message) -> bool:
        """These plugins close an alert only by an id that they hold in memory, which a restart would lose."""
        plugin = self._plugin
        if message.is_resolved:
            url = f"{_CLOSED_BY_ALIAS[self.name][plugin.region_name]}/{message.key}/close"
            note = {"source": plugin.app_id, "note": cut(message.title, plugin.body_maxlen)}
            return bool(plugin._fetch(requests.post, url, note, {"identifierType": "alias"})[0])
        plugin.action = "new"
        plugin.store.clear()
        return self._send(message)

    def _is_delivered(self, key: Any, per_message: bool = False) -> bool:
        attempt = attempts.current.get()
        return bool(attempt and attempt.is_settled(self._plugin._slot(key, per_message), _is_recipient(key)))

    def _mark_delivered(self, key: Any, per_message: bool = False) -> None:
        if attempt := attempts.current.get():
            attempt.settle(self._plugin._slot(key, per_message))
            # For mail, the SMTP answers decide this. A per-message step is only an upload or the like.
            attempt.progress.has_arrived |= self.name != "Email" and not per_message


def _is_recipient(key: Any) -> bool:
    """Apprise tracks a message as a whole under a bare object."""
    return type(key) is not object
