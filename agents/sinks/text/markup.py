"""Escape text for a chat, so that it mentions nobody and hides no link, while URLs and addresses work."""

import re

_BREAK = "\u200b"
"""A zero-width space. Few chats can escape a mention, but this breaks one in all of them."""
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
"""Control characters, and those that change the direction of the text around them."""
_URL = re.compile(r"""(https?://[^\s<>\[\]`*|\\"]+)""")
_MENTION = re.compile(r"(?<![^\W_])@(?=\S)")
# Discord takes @everyone and @here for mentions even at the end of a word.
_DISCORD_MENTION = re.compile(r"(?<![^\W_])@(?=\S)|@(?=everyone|here)")
_TAG_OR_LINK = re.compile(r"<(?=[!@#/A-Za-z])|\](?=[(\[:])")
_MARKDOWN = re.compile(r"[\\`*~|\[\]<>]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|^#", re.MULTILINE)


def visible(text: str) -> str:
    return _UNSEEN.sub(" ", text.replace("\r\n", "\n"))


def without_mentions(text: str) -> str:
    """Break mentions only. This is for a chat whose markup Apprise escapes."""
    return _escaped(text, _MENTION, None, "")


def without_tags(text: str) -> str:
    """Break mentions, links and tags such as `<users/all>`. This is for a chat that has no escapes."""
    return _escaped(text, _MENTION, _TAG_OR_LINK, rf"\g<0>{_BREAK}")


def as_markdown(text: str) -> str:
    """Escape Markdown, except in URLs, where a backslash would become part of the address."""
    return _escaped(text, _MENTION, _MARKDOWN, r"\\\g<0>")


def as_discord_markdown(text: str) -> str:
    return _escaped(text, _DISCORD_MENTION, _MARKDOWN, r"\\\g<0>")


def _escaped(text: str, mention: re.Pattern[str], markup: re.Pattern[str] | None, escape: str) -> str:
    parts = _URL.split(text)
    words = (mention.sub(f"@{_BREAK}", part) for part in parts[::2])
    parts[::2] = [markup.sub(escape, part) if markup else part for part in words]
    parts[1::2] = [mention.sub("%40", url) for url in parts[1::2]]
    return "".join(parts)
