"""Fuzz the query compiler or the record decoder.

uv run --group fuzz python -m tests.fuzz query --seconds 60
uv run --group fuzz python -m tests.fuzz record --seconds 60
"""

import argparse
import sys
from importlib import import_module
from pathlib import Path
from tempfile import gettempdir

import atheris

TARGETS = {"query": "tests.fuzz.queries", "record": "tests.fuzz.records"}
SECONDS_PER_INPUT = 5


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument(
        "--directory",
        type=Path,
        default=Path(gettempdir(), "tailwatch-fuzz"),
        help="keeps the corpus between runs, and each input that fails",
    )
    parser.add_argument("--replay", type=Path, help="run one input that failed")
    options = parser.parse_args()

    with atheris.instrument_imports(include=["tailwatch"]):
        target = import_module(TARGETS[options.target])
    if options.replay:
        target.check(options.replay.read_bytes())
        return
    flags = [f"-max_total_time={options.seconds}", f"-timeout={SECONDS_PER_INPUT}", "-print_final_stats=1"]
    atheris.Setup([sys.argv[0], *flags, *prepare(target, options.directory / options.target)], target.check)
    atheris.Fuzz()


def prepare(target, directory):
    """Write the seeds and the dictionary, and return the flags that name them."""
    corpus, words = directory / "corpus", directory / "words"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in target.WORDS)
    words.write_text("".join(f'"{word}"\n' for word in escaped))
    return [f"-dict={words}", f"-artifact_prefix={directory}/", str(corpus)]


if __name__ == "__main__":
    main()
