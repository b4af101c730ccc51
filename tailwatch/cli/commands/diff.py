"""`tailwatch diff`: send a configuration's rules to a server, and show what they would change."""

from pathlib import Path
from typing import Any

import msgspec

from tailwatch.cli.errors import print_out
from tailwatch.cli.printing.diff_report import as_text
from tailwatch.config.settings import Settings
from tailwatch.config.subscriptions import Checked, check_all, load_policy
from tailwatch.models.diff import Diff
from tailwatch.pipeline.basics.times import format_duration, format_time

_DIFFERS, _INCOMPLETE = 1, 4


def proposal(path: Path) -> dict[str, Any]:
    """Check a configuration, and give the arguments of `Rules.diff`. They hold no secret and no address."""
    settings = Settings.load_without_secrets(path)
    checked = check_all(settings, load_policy(settings), strict=True)
    # Kessel's grants do not come from the files, so deploying those cannot change them.
    granted = () if settings.kessel else (each.definition for each in checked)
    return {
        "subscriptions": {each.definition.name: _table(each) for each in checked},
        "sinks": {name: sink.traits() for name, sink in settings.delivery_sinks.items()},
        "grants": {each.principal: each.grants.digest().hex() for each in granted if each.principal},
    }


def show(diff: Diff, as_json: bool) -> int:
    print_out(msgspec.json.encode(diff).decode() if as_json else as_text(diff))
    return _INCOMPLETE if diff.not_compared else _DIFFERS if diff.subscriptions else 0


def _table(checked: Checked) -> dict[str, Any]:
    definition, start = checked.definition, checked.definition.start
    alert = msgspec.to_builtins(definition.alert)
    if definition.alert and definition.alert.throttle:
        alert["throttle"]["per"] = format_duration(definition.alert.throttle.per)
    return {
        "principal": definition.principal,
        "query": checked.program.text,
        "parameters": definition.parameters,
        "start": format_time(start) if isinstance(start, int) else start,
        "sinks": definition.sinks,
        "alert": alert,
        "paused": definition.paused,
        "pauses": [
            {
                "from": format_time(each.start) if each.start else None,
                "until": format_time(each.until),
                "labels": each.labels,
                "comment": each.comment,
            }
            for each in definition.configured_pauses
        ],
    }
