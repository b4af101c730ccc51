"""`tailwatch init`: write a working configuration into a folder."""

import os
import shlex
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from secrets import token_hex

from tailwatch.auth.access import digest_of
from tailwatch.cli.errors import print_out, printable
from tailwatch.cli.support import source_starter, starter
from tailwatch.cli.support.options import refusal, text_flag
from tailwatch.cli.support.sampling import guess_source
from tailwatch.config.document import validate
from tailwatch.config.kafka import Kafka
from tailwatch.tools.schemas import FILES, schema_text

_SECRETS = "secrets"
_URL = "http://127.0.0.1:8470"
_WRITTEN = """\
  tailwatch.toml       the configuration, with one subscription and one sink
  policy.toml          who may see what: ops and alice
  tailwatch.test.toml  tests of that subscription
  secrets/             their tokens, and a key; only you can read these
  schemas/             for an editor to check and complete the three files
"""


def run_init(
    folder: Path,
    brokers: str | None,
    force: bool,
    topic: str | None = None,
    dump: Path | None = None,
    registry: str | None = None,
    workspace_field: str | None = None,
) -> None:
    kafka = guess = None
    if brokers is not None:
        kafka = validate(Kafka, {"brokers": text_flag("--brokers", brokers)}, Path("--brokers"))
    if topic is not None or dump is not None:
        guess, topic = guess_source(
            kafka, topic and text_flag("--topic", topic), dump, registry, workspace_field
        )
    elif registry is not None or workspace_field is not None:
        raise refusal("--registry and --workspace-field go with --topic or --dump")
    addresses = kafka.brokers if kafka else []
    tokens = {name: token_hex() for name in starter.PRINCIPALS}
    digests = {name: digest_of(token) for name, token in tokens.items()}
    files = {
        "tailwatch.toml": starter.configuration(addresses, topic),
        "policy.toml": starter.policy(digests),
        "tailwatch.test.toml": starter.TEST,
        **(source_starter.files(guess, addresses, digests) if guess else {}),
        **{f"{_SECRETS}/{name}.token": f"{token}\n" for name, token in tokens.items()},
        **{f"schemas/{kind}.schema.json": schema_text(kind) for kind in FILES},
    }
    if not force and (taken := [name for name in files if os.path.lexists(folder / name)]):
        raise refusal(
            f"{folder / taken[0]} exists, so nothing was written; name another folder, or pass --force"
        )
    # Even --force keeps these: stored data may be sealed with the key, and a .gitignore may be the user's.
    once = {
        f"{_SECRETS}/keyring.key": f"{token_hex()}\n",
        f"{_SECRETS}/.gitignore": "*\n",
        ".gitignore": starter.GITIGNORE,
    }
    files |= {name: text for name, text in once.items() if not os.path.lexists(folder / name)}
    try:
        _write(folder, files)
    except OSError as error:
        raise refusal(f"cannot write {error.filename or folder}: {error.strerror}") from None
    if guess:
        seen_by = f"its workspace is {guess.table['workspace']}" if guess.tenant else "it has no workspace"
        print_out(
            printable(
                f"Guessed the {guess.table['format']} source {guess.name}; {seen_by}. Please check that."
            )
        )
    print_out(f"Wrote, in {printable(str(folder.absolute()))}:\n{_WRITTEN}\nNext:")
    print_out("\n".join(f"  {printable(step)}" for step in _next_steps(folder, on_kafka=bool(addresses))))


def _write(folder: Path, files: Mapping[str, str]) -> None:
    """Write all files as drafts and then rename them, so a full disk spoils none and no link is followed."""
    for inner, mode in ((_SECRETS, 0o700), ("schemas", 0o755)):
        (folder / inner).mkdir(mode, parents=True, exist_ok=True)
    drafts = {}
    with ExitStack() as cleanup:
        for name, text in files.items():
            path = folder / name
            if path.is_dir():
                raise refusal(f"{path} is a folder, so nothing was written")
            drafts[path] = draft = path.with_name(f".{path.name}.{token_hex(4)}")
            draft.touch(0o600 if name.startswith(_SECRETS) else 0o644, exist_ok=False)
            cleanup.callback(draft.unlink, missing_ok=True)
            draft.write_text(text, encoding="utf-8")
        for path, draft in drafts.items():
            draft.replace(path)


def _next_steps(folder: Path, on_kafka: bool) -> list[str]:
    steps = [] if folder == Path() else [f"cd {shlex.quote(str(folder))}"]
    steps += ["tailwatch test tailwatch.test.toml"]
    if on_kafka:
        steps += ["tailwatch check     # after any edit, such as TLS or a login under [kafka]"]
    return [
        *steps,
        f"tailwatch {'worker' if on_kafka else 'serve '}    # leave it running; alerts go to alerts.jsonl",
        f"tailwatch status --url {_URL} --token-file {_SECRETS}/ops.token",
    ]
