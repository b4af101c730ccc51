"""A backup is one tar file: a description, then the store's files, then a checksum of each."""

import hashlib
import os
import re
import shutil
import tarfile
from io import BytesIO
from pathlib import Path
from typing import IO

import msgspec
from msgspec import Struct

from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.tables.storage.formats import FORMAT, check_format

FOLDER = re.compile(r"replica|audit|shard-\d+")
FILE = re.compile(rf"(?:{FOLDER.pattern})/\w[\w.-]*", re.ASCII)
_CONTENTS, _CHECKSUMS = "tailwatch-backup.json", "checksums.json"
_LARGEST_NOTE = 64 * 1024 * 1024


class _Versioned(Struct):
    format: int


class Contents(Struct, rename="camel"):
    """The description of a backup, which is the archive's first file."""

    made_at: int
    shards: int
    global_seq: int = msgspec.field(name="seq")
    events: int
    format: int = FORMAT


def write_archive(output: IO[bytes], contents: Contents, store: Path) -> None:
    """Archive the folder `store`, to which nothing may write meanwhile."""
    described = msgspec.json.encode(contents)
    checksums = {_CONTENTS: hashlib.sha256(described).hexdigest()}
    with tarfile.open(fileobj=output, mode="w") as archive:

        def add(name: str, size: int, file: IO[bytes]) -> None:
            member = tarfile.TarInfo(name)
            member.size, member.mode, member.mtime = size, 0o600, contents.made_at // 1000
            archive.addfile(member, file)

        add(_CONTENTS, len(described), BytesIO(described))
        for path in sorted(store.glob("*/*")):
            name = path.relative_to(store).as_posix()
            checksums[name] = _checksum(path)
            with path.open("rb") as file:
                add(name, path.stat().st_size, file)
        listed = msgspec.json.encode(checksums)
        add(_CHECKSUMS, len(listed), BytesIO(listed))


def read_archive(path: Path, into: Path) -> Contents:
    """Unpack a backup, which may be compressed. Returns once every file is synced and checked."""
    contents, expected, found = None, None, {}
    try:
        with path.open("rb") as source, tarfile.open(fileobj=source, mode="r|*") as archive:
            for member in archive:
                file = archive.extractfile(member) if member.isfile() else None
                if file is None or (contents is None) != (member.name == _CONTENTS):
                    raise _damaged(path, "it was not made by tailwatch backup")
                if member.name == _CONTENTS:
                    text = file.read(_LARGEST_NOTE)
                    check_format(msgspec.json.decode(text, type=_Versioned).format, f"the backup {path}")
                    contents = msgspec.json.decode(text, type=Contents)
                    found[_CONTENTS] = hashlib.sha256(text).hexdigest()
                elif member.name == _CHECKSUMS:
                    expected = msgspec.json.decode(file.read(_LARGEST_NOTE), type=dict[str, str])
                elif FILE.fullmatch(member.name):
                    found[member.name] = _extract(file, into / member.name)
                else:
                    raise _damaged(path, f"{member.name[:80]!r} is no part of a store")
    except (tarfile.TarError, msgspec.DecodeError, UnicodeError, EOFError) as error:
        raise _damaged(path, f"it is damaged, or no backup ({error})") from None
    if contents is None or expected is None:
        raise _damaged(path, "it is cut short")
    if wrong := sorted(name for name, _ in expected.items() ^ found.items()):
        raise _damaged(path, f"it is damaged: {wrong[0]} does not match its checksum")
    return contents


def sync_folder(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _extract(file: IO[bytes], path: Path) -> str:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with path.open("wb") as copy:
        shutil.copyfileobj(file, copy)
        copy.flush()
        os.fsync(copy.fileno())
    return _checksum(path)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _damaged(path: Path, why: str) -> TailwatchError:
    return TailwatchError("invalid_parameter", f"cannot restore {path}: {why}")
