"""Each runtime's adapter, on files laid out as that runtime does."""

import os
from contextlib import closing
from pathlib import Path

import pytest

from tailwatch.config.resume import Resume
from tailwatch.resume.descriptor import Command, Descriptor
from tailwatch.resume.native import checked
from tailwatch.resume.runtimes import ADAPTERS, adapter_for, default_roots
from tests.resume import layouts
from tests.resume.layouts import CHAT, CWD, OTHER, SES, SPEECH, UUID

COMMANDS = {
    "claude-code": [["claude", "--resume", UUID], ["claude", "--resume", UUID, "--fork-session"]],
    "codex": [["codex", "resume", UUID], ["codex", "fork", UUID]],
    "gemini-cli": [["gemini", "--resume", UUID]],
    "opencode": [["opencode", "--session", SES], ["opencode", "--session", SES, "--fork"]],
}
each_layout = pytest.mark.parametrize(
    ("runtime", "lay_out"),
    [
        ("claude-code", layouts.claude),
        ("codex", layouts.codex),
        ("codex", layouts.codex_reverted),
        ("codex", layouts.codex_compressed),
        ("gemini-cli", layouts.gemini),
        ("gemini-cli", layouts.gemini_hashed),
        ("opencode", layouts.opencode),
        ("opencode", layouts.opencode_channel),
        ("opencode", layouts.opencode_json),
    ],
)


def look(runtime, root, native=None):
    native = native or (SES if runtime == "opencode" else UUID)
    return checked(Descriptor("1.0", runtime, native, "s", None, [], [], {}), {runtime: root})


def reason(descriptor):
    assert (descriptor.capabilities, descriptor.commands) == ([], {})
    assert [each.capability for each in descriptor.unavailable] == ["resume", "fork-current"]
    return descriptor.unavailable[0].reason


def contents(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


@each_layout
def test_resume_is_offered_only_while_the_session_is_there(tmp_path, runtime, lay_out):
    root = tmp_path / "odd ?#%[x] name"
    path, before = lay_out(root), contents(root)
    found, cwd = look(runtime, root), None if path.suffix == ".zst" else CWD
    assert list(found.commands.values()) == [Command(argv, cwd) for argv in COMMANDS[runtime]]
    assert found.capabilities == ["resume", "fork-current"][: len(COMMANDS[runtime])] == list(found.commands)
    assert len(found.capabilities + found.unavailable) == 2
    assert contents(root) == before
    assert "is not under the root" in reason(look(runtime, root, "ses_x" if runtime == "opencode" else OTHER))
    path.unlink()
    assert "is not under the root" in reason(look(runtime, root))
    assert "is not under the root" in reason(look(runtime, tmp_path / "never made"))


@each_layout
def test_links_are_followed_only_within_the_root(tmp_path, runtime, lay_out):
    root = tmp_path / "root"
    path = lay_out(root)
    (tmp_path / "alias").symlink_to(root)
    path.symlink_to(path.rename(root / "moved"))
    assert look(runtime, tmp_path / "alias").commands
    (root / "moved").symlink_to((root / "moved").rename(tmp_path / "root-2"))
    assert "leads out of the root" in reason(look(runtime, root))

    linked = tmp_path / "linked"
    top = linked / lay_out(linked).relative_to(linked).parts[0]
    top.symlink_to(top.rename(tmp_path / "outside"))
    assert "leads out of the root" in reason(look(runtime, linked))


@each_layout
def test_what_only_has_a_sessions_name_is_no_session(tmp_path, runtime, lay_out):
    path = lay_out(tmp_path)
    for make in (Path.touch, os.mkfifo, lambda path: path.symlink_to(path), Path.mkdir):
        path.unlink()
        make(path)
        assert reason(look(runtime, tmp_path))


@each_layout
def test_broken_files_are_not_offered(tmp_path, runtime, lay_out):
    path = lay_out(tmp_path)
    path.write_bytes(b'\xff\0{"a":\n' + b'{"a":' * 5000)
    assert path.suffix == ".zst" or reason(look(runtime, tmp_path))


@pytest.mark.parametrize("runtime", COMMANDS)
def test_an_id_is_never_a_path_or_an_option(tmp_path, runtime):
    hostile = ["..", f"../{UUID}", f"/{UUID}", f"a\\{UUID}", "*", "[0-9]*", f"{UUID}\0", f"{UUID}\n", "1"]
    for native in [*hostile, "--help", f"-{UUID[1:]}", "' or 1 --", "a b", "$(x)", "a" * 5000]:
        assert "not in the form" in reason(look(runtime, tmp_path, native))


def test_a_search_is_bounded(tmp_path, monkeypatch):
    layouts.codex(tmp_path)
    layouts.claude(tmp_path, padding="x" * 1000)
    monkeypatch.setattr("tailwatch.resume.root._FILE_BYTES", 500)
    assert "too large" in reason(look("claude-code", tmp_path))
    monkeypatch.setattr("tailwatch.resume.root._ENTRIES", 2)
    assert "reached its limit" in reason(look("codex", tmp_path))


def test_what_the_runtime_would_refuse_is_not_offered(tmp_path):
    layouts.codex_archived(tmp_path)
    assert f"codex unarchive {UUID}" in reason(look("codex", tmp_path))
    layouts.claude(tmp_path, isSidechain=True)
    assert reason(look("claude-code", tmp_path))
    for first, then in [(CHAT | {"kind": "subagent"}, SPEECH), (CHAT, SPEECH | {"type": "info"})]:
        layouts.gemini(tmp_path, first, then)
        assert reason(look("gemini-cli", tmp_path))


@pytest.mark.parametrize("cwd", ["relative", "-x", "/a\0b", "/a\nb"])
def test_a_directory_that_makes_no_sense_is_left_out(tmp_path, cwd):
    layouts.claude(tmp_path, cwd=cwd)
    assert look("claude-code", tmp_path).commands["resume"].cwd is None


def test_a_running_opencode_is_read_as_it_is_now(tmp_path):
    layouts.opencode_json(tmp_path)
    with closing(layouts.open_database(tmp_path / "opencode.db")) as database:
        database.execute("insert into session values (?, 'p', ?)", (SES, CWD))
        assert look("opencode", tmp_path).commands
        assert look("opencode", tmp_path / "opencode.db").commands
        database.execute("delete from session")
        assert "is not under the root" in reason(look("opencode", tmp_path))


def test_spellings_of_a_runtime():
    for name, spellings in {
        "claude-code": ["claude", "claude_code", "Claude Code", "claude-code-adapter"],
        "codex": ["codex-cli", "Codex"],
        "gemini-cli": ["gemini", "gemini_cli"],
        "opencode": ["OpenCode", "open-code"],
    }.items():
        assert {adapter_for(spelling).name for spelling in [name, *spellings]} == {name}
    assert not any(map(adapter_for, ["", "pi", "claude-desktop", "opencodex", "usl-convert"]))


def test_default_roots_follow_the_runtimes_variables():
    def roots(**variables):
        return [str(root) for root in default_roots(variables, Path("/h")).values()]

    assert roots(CODEX_HOME="") == ["/h/.claude", "/h/.codex", "/h/.gemini", "/h/.local/share/opencode"]
    moved = roots(CLAUDE_CONFIG_DIR="/a", CODEX_HOME="/b", GEMINI_CLI_HOME="/c", XDG_DATA_HOME="/d")
    assert moved == ["/a", "/b", "/c/.gemini", "/d/opencode"]
    assert roots(OPENCODE_DB="/e/my.db")[3] == "/e/my.db"


def test_every_adapter_has_a_setting():
    assert list(Resume(**dict.fromkeys(Resume.model_fields, "x")).roots()) == [each.name for each in ADAPTERS]
