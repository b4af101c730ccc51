"""UUIDs that follow from a seed. They are formatted here because `uuid.UUID` is too slow for every record."""

from random import Random

_WITHOUT_VERSION_AND_VARIANT = ~(0xF << 76 | 0x3 << 62)
_VARIANT = 0x2 << 62


def random_uuid(random: Random) -> str:
    return _format(random.getrandbits(128), version=4)


def timed_uuid(random: Random, time: int) -> str:
    """Kessel's ids for resources and outbox rows begin with the time."""
    return _format(time << 80 | random.getrandbits(80), version=7)


def _format(bits: int, version: int) -> str:
    digits = (bits & _WITHOUT_VERSION_AND_VARIANT | version << 76 | _VARIANT).to_bytes(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"
