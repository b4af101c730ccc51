import io
import json

from tailwatch.cli.printing.output import JsonLinesPrinter
from tailwatch.cli.printing.table import Screen, TablePrinter
from tailwatch.pipeline.output.deliveries import Delivery

HOSTILE = "\x1b[31m[bold]x[/]:smile:\x9b\u202e\n"


def delivery(seq, row=None, kind="row", **more):
    return Delivery("id", seq, seq, "replay", kind, row, **more)


def shown(*pages, width=80):
    file = io.StringIO()
    printer = TablePrinter(Screen(file=file, width=width, color_system=None))
    for page in pages:
        printer.write(page)
        printer.flush()
    return [line.rstrip().replace("─", "-") for line in file.getvalue().splitlines()]


def test_a_live_table_repeats_its_heading_only_when_it_must_widen():
    pages = [[delivery(seq, {"id": name})] for seq, name in enumerate(["日本", "a", "longer", None], 1)]

    assert shown(*pages) == [
        "seq  kind  id",
        "---  ----  ----",
        "1    row   日本",
        "2    row   a",
        "",
        "seq  kind  id",
        "---  ----  ------",
        "3    row   longer",
        "4    row   null",
    ]


def test_a_value_that_does_not_fit_is_folded():
    assert shown([delivery(1, {"id": "0123456789abcde", "n": 1})], width=24)[2:] == [
        "1    row   0123456789  1",
        "           abcde",
    ]


def test_a_whole_resource_is_shown_in_one_line():
    resource = {"id": "a", "type": "host", "workspace_id": "prod", "data": {"text": "x" * 500}}

    assert shown([delivery(1, {"resource": resource}, "enter", key="a")], width=52)[::2] == [
        "seq  kind   type  id  workspace_id  data",
        '1    enter  host  a   prod          {"text": "xxx...',
    ]


def test_a_ranking_has_a_line_for_each_row():
    ranking = delivery(1, kind="ranking", rows=[{"n": 9}, {"n": 4}], partial=True, subscription="top")

    assert shown([ranking]) == [
        "top",
        "seq  kind               #  n",
        "---  -----------------  -  -",
        "1    ranking (partial)  1  9",
        "                        2  4",
    ]


def test_escapes_and_markup_stay_text():
    lines = shown([delivery(1, {HOSTILE: HOSTILE}, subscription=HOSTILE)])

    assert "".join(lines).count(r"\x1b[31m[bold]x[/]:smile:\x9b\u202e\n") == 3


def test_json_on_a_terminal_has_no_control_characters_and_the_same_value(capsys):
    JsonLinesPrinter(on_terminal=True).write([delivery(1, {"text": HOSTILE + "é"})])

    line = capsys.readouterr().out.removesuffix("\n")
    assert line.isprintable() and "é" in line
    assert json.loads(line)["row"] == {"text": HOSTILE + "é"}
