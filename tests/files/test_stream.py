import bz2
import gzip
import io
import json
import lzma
import tarfile
import tracemalloc
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tailwatch.files.dump import dump_line
from tailwatch.files.stream import MAX_TEXT_LENGTH, read_stream
from tailwatch.pipeline.basics.errors import TailwatchError
from tailwatch.pipeline.decoding.records import MAX_RECORD_BYTES, PlainRecord
from tests.files.samples import Arriving, dumped, event, lines, names, read

A, B, C = event("a"), event("b"), event("c")


def each(values, between, **style):
    return between.join(json.dumps(value, ensure_ascii=False, **style) for value in values)


LAYOUTS = {
    "lines": lambda values: each(values, "\n"),
    "blank lines": lambda values: "\n" + each(values, " \n\n\t"),
    "commas": lambda values: each(values, ",\n") + ",",
    "one line": lambda values: each(values, " "),
    "sequence": lambda values: "\x1e" + each(values, "\n\x1e"),
    "joined files": lambda values: each(values, "\n\ufeff"),
    "pretty": lambda values: each(values, "\n", indent=2),
    "flush left": lambda values: each(values, "\n", indent=0),
    "array": lambda values: json.dumps(values),
    "array of lines": lambda values: "[\n" + each(values, ",\n") + "\n]",
    "pretty array": lambda values: json.dumps(values, indent="\t", ensure_ascii=False),
    "hugging array": lambda values: "[ " + each(values, ", ", indent=2) + " ]",
    "arrays": lambda values: each([values[:1], [], values[1:]], ""),
}
ENCODINGS = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
TEXT = st.text(st.sampled_from('{}[]",:\\\n\r\ufeff\x1a\u2028 aé😀'), max_size=8)
VALUES = st.one_of(
    st.builds(event, TEXT, note=st.lists(TEXT | st.integers() | st.none(), max_size=3)),
    st.builds(dumped, TEXT, st.integers(0, 9)),
    st.builds(lambda name: {"schema": {}, "payload": event(name)}, TEXT),
    st.builds(lambda name: json.dumps(event(name)), TEXT),
    st.none(),
)


def meaning(record):
    return json.loads(record.value), record.topic, record.partition, record.timestamp, record.fault


def outline(records):
    return [(record.place, record.fault or record.value) for record in records]


def expected(value):
    if isinstance(value, dict) and "topic" in value:
        return json.loads(value["payload"]), value["topic"], value["partition"], value["ts"], None
    return value, None, None, None, None


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(
    values=st.lists(VALUES, min_size=1, max_size=5),
    layout=st.sampled_from(sorted(LAYOUTS)),
    start=st.sampled_from(["", "\ufeff"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    end=st.sampled_from(["", "\n", "\n\x1a"]),
    encoding=st.sampled_from(ENCODINGS),
    member=st.sampled_from([None, 50, 10_000]),
    chunk=st.sampled_from([1, 2, 3, 7, 64, 1000, 1 << 20]),
)
def test_the_same_records_however_they_are_saved(
    values, layout, start, newline, end, encoding, member, chunk
):
    text = LAYOUTS[layout](values)
    data = (start + text + end).replace("\n", newline).encode(encoding)
    if member:
        data = b"".join(gzip.compress(data[at : at + member]) for at in range(0, len(data), member))
    records = read(data, chunk)
    assert [meaning(record) for record in records] == [expected(value) for value in values]
    assert records == read(text.encode())


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.sampled_from(sorted(LAYOUTS)), st.data(), st.sampled_from([1, 5, 64]))
def test_broken_text_is_read_the_same_in_any_chunks(layout, data, chunk):
    text = LAYOUTS[layout]([A, dumped("b", 1), None, C]).encode()
    at = data.draw(st.integers(0, len(text)))
    noise = data.draw(st.text('{}[]",:\\\n 1.eu-', max_size=4)).encode()
    broken = text[:at] + noise + text[at + data.draw(st.integers(0, 40)) :]
    assert outline(read(broken, chunk)) == outline(read(broken))


def test_a_place_is_the_line_where_the_value_starts():
    text = b'\r\n{"id":"a"}\r\n[\r\n {\r\n  "id":"b"\r\n }, {"id":"c"}\r\n]\r\n\r\noops\r\n{"id":"d"}'
    assert [record.place for record in read(text)] == ["f:2", "f:4", "f:6", "f:9", "f:10"]


@pytest.mark.parametrize("before", [[], [A]])
@pytest.mark.parametrize("value", [B, dumped("b", 1), {"schema": {}, "payload": B}])
def test_a_line_cut_anywhere_costs_one_record(before, value):
    line = lines(value).rstrip()
    for cut in range(1, len(line)):
        for after in ([], [C], [C, A]):
            records = read(lines(*before) + line[:cut] + b"\n" + lines(*after))
            assert names(records) == ["a"] * len(before) + ["!"] + [good["id"] for good in after], cut
            assert records[len(before)].place == f"f:{len(before) + 1}"


def test_each_broken_line_is_rejected_with_its_cause():
    broken = {
        b'{"id":"x': "broken JSON: the value is cut short",
        b'{"id":NaN}': "broken JSON: JSON does not allow NaN",
        b"2026-05-14 started": "broken JSON: extra data at line 4, column 5",
        b"% Reached end": "broken JSON: expecting value at line 5, column 1",
        b"[INFO] started": "broken JSON: expecting value at line 6, column 2",
        b'{"a":1 "b":2}': "broken JSON: expecting ',' delimiter at line 7, column 8",
    }
    records = read(lines(A) + b"\n".join([*broken, lines(B)]))
    assert [(record.value, record.fault) for record in records[1:-1]] == list(broken.items())
    assert names(records[-1:]) == ["b"]


@pytest.mark.parametrize("line", [b"[", b'[{"a":', b'["x', b"[1, 2", b"]", b"}"])
def test_a_broken_line_that_looks_like_an_array_costs_no_other(line):
    found = names(read(lines(A) + line + b"\n" + lines(B, C) + b"oops\n" + lines(A)))
    assert [name for name in found if name != "!"] == ["a", "b", "c", "a"]
    assert found.count("!") == 2


DAMAGE = ["oops", '"open', "[", '{"a":', "1 2", '"\\ud800"']


@pytest.mark.parametrize("layout", ["lines", "blank lines", "commas", "sequence", "joined files", "pretty"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_broken_value_costs_one_record(layout, damage):
    text = LAYOUTS[layout]([A, {"schema": "?", "payload": [B]}, C, A]).replace('"?"', damage)
    assert names(read(text.encode())) == ["a", "!", "c", "a"]


@pytest.mark.parametrize("layout", ["array", "array of lines", "pretty array", "hugging array"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_broken_array_ends_with_one_fault_that_says_so(layout, damage):
    text = LAYOUTS[layout]([A, {"schema": "?", "payload": [B]}, C]).replace('"?"', damage)
    records = read(text.encode())
    assert names(records) == ["a", "!"]
    assert records[1].fault.startswith("broken JSON: ")
    assert records[1].fault.endswith(("the rest of the array is not read", "nothing after it is read"))


@pytest.mark.parametrize("layout", ["array", "pretty array", "array of lines"])
def test_an_array_cut_anywhere_gives_one_fault(layout):
    text = LAYOUTS[layout]([A, B]).encode()
    for cut in range(1, len(text)):
        assert names(read(text[:cut])) in (["!"], ["a", "!"], ["a", "b", "!"]), cut


@pytest.mark.parametrize(
    "text",
    [b"[" * 100_000, b'{"a":' * 100_000, b"[" + b'{"a":[1,' * 100_000, b"[" * 100_000 + b"]" * 100_000],
    ids=["open", "objects", "elements", "closed"],
)
def test_deep_nesting_is_one_fault(text):
    records = read(text + b"\n" + lines(A))
    assert names(records) == ["!", "a"]
    assert records[0].fault.startswith("the value nests deeper than 100 levels")


def test_a_bad_utf_16_character_spoils_only_its_record():
    text = lines(A, event("?"), C).decode().replace("?", "\ud800")
    assert names(read(text.encode("utf-16", "surrogatepass"))) == ["a", "!", "c"]


def test_the_largest_value_fits_even_when_every_byte_is_escaped():
    value = b"\x01" * MAX_RECORD_BYTES
    [record] = read(dump_line(PlainRecord(value, topic="t")), 65_536)
    assert record.fault is None
    assert record.value == value


def peak_memory(chunks):
    tracemalloc.start()
    try:
        found = names(read_stream(Arriving(chunks), "f"))
        return found, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_an_endless_line_is_skipped_in_bounded_memory():
    found, peak = peak_memory([b'{"a":"', *[b"x" * 2**20] * 500, b"\n" + lines(A)])
    assert found == ["!", "a"]
    assert peak < 4 * MAX_TEXT_LENGTH


def test_an_array_on_one_line_is_streamed():
    element = lines(event("a", note="x" * 10_000)).rstrip() + b","
    found, peak = peak_memory([b"[", *[element * 10] * 200, b"]"])
    assert found == ["a"] * 2000
    assert peak < 2_000_000


def test_each_line_is_yielded_before_the_next_is_asked_for():
    sent = []

    def arrive():
        for line in [lines(A), b"{}\n", b'{"id":"x\n', b"null\n", lines(B), b"x\n", lines(C)]:
            sent.append(line)
            yield line

    assert [len(sent) for _ in read_stream(Arriving(arrive()), "f")] == [1, 2, 3, 4, 5, 6, 7]


def test_a_gzip_cut_anywhere_gives_the_records_before_and_one_fault():
    data = gzip.compress(lines(A, B, C))
    for cut in range(2, len(data)):
        *good, last = read(data[:cut])
        whole = (zlib.decompressobj(31).decompress(data[:cut]) + b"\n").count(b"{}}}\n")
        assert names(good) == ["a", "b", "c"][:whole]
        assert last.fault == "the gzip data is cut short; the rest is missing"


def test_a_corrupt_gzip_ends_with_a_fault_that_names_the_cause():
    packer = zlib.compressobj(wbits=31)
    last = read(packer.compress(lines(A, B)) + packer.flush(zlib.Z_SYNC_FLUSH) + b"\xff" * 20)[-1]
    assert last.fault.startswith("the gzip data is corrupt")
    assert "invalid block type" in last.fault


def test_gzip_that_is_large_and_padded():
    assert names(read(gzip.compress(lines(A, B) * 5000) + bytes(100))) == ["a", "b"] * 5000


def tarred(data):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        member = tarfile.TarInfo("events.jsonl")
        member.size = len(data)
        tar.addfile(member, io.BytesIO(data))
    return archive.getvalue()


@pytest.mark.parametrize(
    ("pack", "kind"),
    [
        (bz2.compress, "bzip2"),
        (lzma.compress, "xz"),
        (tarred, "tar"),
        (b"PK\x03\x04".__add__, "zip"),
        (b"\x28\xb5\x2f\xfd".__add__, "zstd"),
    ],
)
def test_other_containers_are_refused(pack, kind):
    with pytest.raises(TailwatchError, match=f"^f is .*{kind}.* unpack it first") as refusal:
        read(pack(lines(A)))
    assert refusal.value.code == "invalid_parameter"


@pytest.mark.parametrize("text", [b"", b"\n", b"\xef\xbb\xbf", b"\xff\xfe", b"[]", b"[\n]\n"])
def test_no_records(text):
    assert read(text) == []
