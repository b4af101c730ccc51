"""The real command line, for checking what the help and the manual say of it."""

import shlex

from tailwatch.cli.app import command_line

ROOT_COMMAND = command_line()


def every_command(command=ROOT_COMMAND, path=()):
    yield path
    for name, inner in getattr(command, "commands", {}).items():
        yield from every_command(inner, (*path, name))


def find(arguments):
    """The command that the first arguments name, and the rest."""
    command, rest = ROOT_COMMAND, list(arguments)
    while rest and rest[0] in getattr(command, "commands", {}):
        command = command.commands[rest.pop(0)]
    return command, rest


def parse(arguments):
    """Read the arguments as `tailwatch` would, but run nothing. Gives the command's names, or raises."""
    command, rest = find(arguments)
    names = tuple(arguments[: len(arguments) - len(rest)])
    if rest not in (["--help"], ["--version"]):
        assert not hasattr(command, "commands"), f"{shlex.join(arguments)} names no command"
        command.make_context("tailwatch", rest)
    return names


def invocations(script):
    """The arguments of each `tailwatch` in a piece of shell."""
    words = shlex.shlex(script.replace("\\\n", " ").replace("\n", " \n;"), posix=True, punctuation_chars=True)
    words.whitespace_split = True
    commands = [[]]
    for word in words:
        if word and not word.strip(words.punctuation_chars):
            commands.append([])
        else:
            commands[-1].append(word.replace(" \n;", "\n"))
    bare = (command[2:] if command[:2] == ["uv", "run"] else command for command in commands)
    return [command[1:] for command in bare if command[:1] == ["tailwatch"]]
