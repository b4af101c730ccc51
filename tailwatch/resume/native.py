"""Decide the capabilities `resume` and `fork-current`, by looking for the native session on this machine."""

from pathlib import PurePosixPath, PureWindowsPath

from msgspec.structs import replace

from tailwatch.resume.descriptor import Command, Descriptor, Unavailable
from tailwatch.resume.root import NotResumableError, Root
from tailwatch.resume.runtimes import Roots, adapter_for

_RESUME, _FORK = NATIVE = ("resume", "fork-current")
_ORDER = ("open", "locate-turn", *NATIVE)
_LONGEST_PATH = 4096


def checked(descriptor: Descriptor, roots: Roots) -> Descriptor:
    """Search this machine, and replace what the descriptor says of both capabilities. This blocks."""
    try:
        commands = _commands(descriptor.runtime, descriptor.native_session_id, roots)
    except NotResumableError as error:
        return settled(descriptor, {}, str(error))
    return settled(descriptor, commands, "the runtime has no command that forks a session")


def settled(descriptor: Descriptor, commands: dict[str, Command], reason: str) -> Descriptor:
    """Offer these commands, and mark a native capability without one as unavailable for `reason`."""
    unavailable = [each for each in descriptor.unavailable if each.capability not in NATIVE]
    unavailable += [Unavailable(name, reason) for name in NATIVE if name not in commands]
    return replace(
        descriptor,
        capabilities=[*(name for name in descriptor.capabilities if name not in NATIVE), *commands],
        unavailable=sorted(unavailable, key=_place),
        commands=commands,
    )


def _place(each: Unavailable) -> int:
    return _ORDER.index(each.capability) if each.capability in _ORDER else len(_ORDER)


def _commands(runtime: str | None, session: str | None, roots: Roots) -> dict[str, Command]:
    if not runtime:
        raise NotResumableError("no event of the session names its runtime")
    adapter = adapter_for(runtime)
    if adapter is None:
        raise NotResumableError("there is no adapter for this runtime")
    if not session:
        raise NotResumableError("no event of the session names its native session")
    if not adapter.ids.fullmatch(session):
        raise NotResumableError(f"the native id is not in the form that {adapter.title} uses")
    if adapter.name not in roots:
        raise NotResumableError(
            f"cannot tell: no root for {adapter.title} is configured here; "
            "run `tailwatch resume describe` where the session ran"
        )
    root = Root(roots[adapter.name])
    try:
        found = adapter.find(root, session)
    except OSError:
        raise NotResumableError("cannot tell: part of the root could not be read") from None
    if found is None:
        missing = f"the native session is not under the root for {adapter.title}"
        raise NotResumableError(f"cannot tell: {root.gap}" if root.gap else missing)
    cwd = found.cwd if found.cwd and _is_directory_name(found.cwd) else None
    makers = {_RESUME: adapter.resume, _FORK: adapter.fork}
    return {name: Command(make(session), cwd) for name, make in makers.items() if make}


def _is_directory_name(text: str) -> bool:
    """Whether it is an absolute POSIX or Windows path, since the files may come from either."""
    is_absolute = PurePosixPath(text).is_absolute() or PureWindowsPath(text).is_absolute()
    return is_absolute and len(text) <= _LONGEST_PATH and not any(each < " " for each in text)
