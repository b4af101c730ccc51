"""Read the lines that `kafka-console-consumer` prints.

A line has up to seven kinds of field, separated by tabs, in this order. Only the last is always there:

    CreateTime:MS  Partition:N  Offset:N  Delivery:N or Epoch:N  NAME:VALUE,NAME:VALUE  KEY  VALUE

The tool escapes nothing and never prints the topic. It writes `null` for a missing key or value.
"""

import json
import re
from contextlib import suppress

from tailwatch.files.dump import checked
from tailwatch.pipeline.decoding.records import Headers, PlainRecord

NOTICE = re.compile(
    r"Processed a total of \d+ messages|(?:Warning: |Option )--[\w.-]+ is deprecated"
    r"|The consumer rebalance protocol \(KIP-848\)"
)
"""The start of a line in which the tool talks to its user."""

_LABELLED = re.compile(
    r"(?:(?:(?:CreateTime|LogAppendTime):(?P<timestamp>-?\d{1,18})|NO_TIMESTAMP)\t)?"
    r"(?:Partition:(?P<partition>\d{1,18})\t)?(?:Offset:(?P<offset>\d{1,18})\t)?(?:(?:Delivery|Epoch):\w+\t)*",
    re.ASCII,
)
_HEADER_NAME = re.compile(r"([^\s:,{\"]+):")
_NEXT_HEADER = re.compile(r",(?=[^\s:,{\"]+:)|\Z")
_SURELY_HEADERS = re.compile(r"NO_HEADERS\Z|(?:^|,)(?:id|operation):|,[^\s:,{\"]+:")
_OF_AN_EVENT = re.compile(r'"(?:specversion|schemaVersion|redhat\.inventory\.)|^\{\s*"topic"')
_VALUE = re.compile(r'[{"\0]|Struct\{|null\s*\Z')
_parse = json.JSONDecoder().raw_decode


def value_start(line: str) -> int:
    """Return the index at which a line's value begins, or 0 if the line has no other field."""
    labelled = _LABELLED.match(line)
    start = labelled.end() if labelled else 0
    for _ in range(2):  # the headers and the key
        tab = line.find("\t", start)
        if tab < 0 or not may_be_key(line[start:tab]):
            break
        start = tab + 1
    has_labels = labelled and labelled.end()
    return start if has_labels or _VALUE.match(line, start) else 0


def read_line(fields: str, value: str, place: str, errors: str) -> PlainRecord:
    """Make a record of the two parts into which `value_start` divides a line."""
    labelled = _LABELLED.match(fields)
    assert labelled
    parts = fields[labelled.end() :].split("\t")[:-1]
    has_headers = len(parts) == 2 or (
        len(parts) == 1 and _SURELY_HEADERS.search(parts[0]) and parts[0][0] != "{"
    )
    headers = _headers(parts.pop(0), errors) if has_headers else ()
    data = _bytes(value.rstrip(), errors)
    key = _bytes(parts[0], errors) if parts else None
    timestamp, partition, offset = (None if each is None else int(each) for each in labelled.groups())
    return checked(PlainRecord(data, key, headers, timestamp, None, partition, offset, place))


def may_be_key(field: str) -> bool:
    """Tell a key or the headers from the first of several events, and from JSON with a tab inside it."""
    if not field.startswith(("{", "[")):
        return True
    try:
        return _parse(field)[1] == len(field) and not _OF_AN_EVENT.search(field)
    except (ValueError, RecursionError):
        return False


def _headers(text: str, errors: str) -> Headers:
    headers, at = [], 0
    while name := _HEADER_NAME.match(text, at):
        at = name.end()
        if text.startswith(("{", "[", '"'), at):  # Connect's wrapper has commas and colons of its own
            with suppress(ValueError, RecursionError):
                at = _parse(text, at)[1]
        end = _NEXT_HEADER.search(text, at)
        assert end
        headers.append((name[1], _bytes(text[name.end() : end.start()], errors)))
        at = end.end()
    return headers or ()


def _bytes(text: str, errors: str) -> bytes | None:
    return None if text == "null" else text.encode("utf-8", errors)
