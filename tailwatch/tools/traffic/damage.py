"""The ways in which a record arrives unreadable."""

from random import Random

from tailwatch.tools.traffic.wire import Message


def damage(update: Message, random: Random) -> Message:
    """Make an update unreadable. A delete would stay readable after some of these faults."""
    return random.choice(_FAULTS)(update)


def _cut_off(update: Message) -> Message:
    return update._replace(value=update.value[: len(update.value) // 2])


def _struct_text(update: Message) -> Message:
    return update._replace(value=b"Struct{datacontenttype=application/json,source=,specversion=1.0}")


def _avro_framing(update: Message) -> Message:
    return update._replace(value=b"\x00\x00\x00\x00\x07\x02\x061.0\x02\x08host")


def _unknown_operation(update: Message) -> Message:
    return update._replace(value=update.value.replace(b'.updated"', b'.archived"'))


def _contradicting_header(update: Message) -> Message:
    return update._replace(headers=tuple((dict(update.headers) | {"operation": b"deleted"}).items()))


_FAULTS = (_cut_off, _struct_text, _avro_framing, _unknown_operation, _contradicting_header)
