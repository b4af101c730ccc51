import pytest
import trustme

from tailwatch.pipeline.basics.times import DAY, HOUR, parse_time

KAFKA = '[kafka]\nbrokers = ["kafka.test:9092"]\n'
SASL = KAFKA + '[kafka.sasl]\nusername = "u"\n'
SUBSCRIPTION = '[subscriptions.a-b]\nquery = "from events"\n'


def test_defaults(load, tmp_path):
    settings = load(KAFKA + SUBSCRIPTION)

    assert (settings.data_dir, settings.shards, settings.policy) == (tmp_path / "var", 4, None)
    assert (settings.kafka.sources, settings.kafka.prefix) == (["outbox.event.kessel.resources"], "tailwatch")
    assert (settings.kafka.tls, settings.kafka.session_timeout) == (None, 10_000)
    sequencer = settings.for_sequencer()
    assert (sequencer.duplicate_age, sequencer.duplicate_count) == (7 * DAY, 50_000_000)
    assert settings.subscriptions["a-b"].start == "now"


def test_ids_are_remembered_as_long_as_the_log_is_kept(load):
    assert load('retention.log = "36h"').for_sequencer().duplicate_age == 36 * HOUR


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_windows_is_read(load, tmp_path, encoding):
    assert load('shards = 2\r\ndata_dir = "é"\r\n', encoding).data_dir == tmp_path / "é"


@pytest.mark.parametrize("quote", ['"', ""])
@pytest.mark.parametrize("time", ["2026-05-14T09:00:00Z", "2026-05-14 11:00:00+02:00"])
def test_a_start_is_the_same_time_in_quotes_or_without(load, quote, time):
    settings = load(f"{SUBSCRIPTION}start = {quote}{time}{quote}")

    assert settings.subscriptions["a-b"].start == parse_time("2026-05-14T09:00:00Z")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('datadir = "x"', "unknown key datadir; did you mean data_dir?"),
        (KAFKA + 'prefx = "x"', "unknown key kafka.prefx; did you mean prefix?"),
        (
            'sinks.a = { type = "file", path = "x", lat = true }',
            "unknown key sinks.a.lat; did you mean late?",
        ),
        ('sinks.a.path = "x"', "sinks.a.type is missing"),
        ("[kafka]", "kafka.brokers is missing"),
        ('kafka.brokers = ["kafka://a:1"]', "kafka.brokers[0]: write an address"),
        (KAFKA + 'tls = "maybe"', "kafka.tls: write true, false or a table"),
        (KAFKA + 'tls.ca_file = "absent.pem"', "there is no file"),
        (KAFKA + 'tls.ca_file = "tailwatch.toml"', "cannot be loaded as PEM"),
        (KAFKA + 'source_topics = "a"\nsession_topics = "a"', "a is in both"),
        ("shards = true", "shards: write a whole number"),
        ("shards = 0", "shards: input should be greater than 0"),
        ("retention.log = 7", "retention.log: write a duration"),
        ('data_dir = "~no-such-user/x"', "no such home directory"),
        (r'data_dir = "C:\temp"', "'single quotes'"),
        (SUBSCRIPTION + "start = 2026-05-14T09:00:00", "a time and a zone"),
        (SUBSCRIPTION + 'sinks = ["x"]', "there is no sink 'x'"),
        ('sinks.a = { type = "kafka", topic = "t" }', "there must be a [kafka] table"),
        (KAFKA + 'source_topics = "t"\n[sinks.a]\ntype = "kafka"\ntopic = "t"', "which is a source"),
        ("shards = 1\ndata_dir = “x”", "line 2, column 12); use straight quotes"),
        ("shards =\u00a01", "no-break"),
        ("```toml\nshards = 1\n```", "Markdown fence"),
        (r'data_dir = "C:\data"', "'single quotes'"),
        ("retention.log = 7d", "put text in quotes"),
    ],
)
def test_a_refusal_names_the_key_or_the_slip(refusal, text, words):
    assert words in refusal(text)


def test_a_file_in_another_encoding_is_refused_at_its_line(refusal):
    assert ":2: the configuration is not UTF-8" in refusal("\n# café", encoding="cp1252")


def test_variables_override_the_file(load):
    settings = load(
        KAFKA + SUBSCRIPTION,
        SHARDS="2",
        KAFKA_BROKERS="a.test:1, b.test:2",
        KAFKA__SOURCE_TOPICS='["x", "y"]',
        RETENTION_LOG="1d",
        SUBSCRIPTIONS_A_B_START="earliest",
    )

    assert (settings.kafka.brokers, settings.kafka.sources) == (["a.test:1", "b.test:2"], ["x", "y"])
    assert (settings.shards, settings.retention.log) == (2, DAY)
    assert settings.subscriptions["a-b"].start == "earliest"


def test_an_unknown_variable_is_only_warned_of(load, caplog):
    assert load("", KAFKA_PORT="tcp://x").kafka is None
    assert caplog.messages == ["the variable TAILWATCH_KAFKA_PORT names no setting, and is ignored"]


@pytest.mark.parametrize(
    ("text", "variables"),
    [
        ('tls.ca_file = "ca.pem"', {"KAFKA_TLS": "true"}),
        ("", {"KAFKA_TLS": "True", "KAFKA_TLS_CA_FILE": "ca.pem"}),
        ("tls = true", {"KAFKA_TLS_CA_FILE": "ca.pem"}),
    ],
)
def test_turning_tls_on_keeps_its_authority(load, tmp_path, text, variables):
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca.pem")

    assert load(KAFKA + text, **variables).kafka.tls.ca_file == tmp_path / "ca.pem"


@pytest.mark.parametrize("written", ['"hunter2"', '{ env = "SOME_SECRET" }', '{ file = "secret" }'])
def test_a_secret_comes_from_text_a_variable_or_a_file(load, tmp_path, monkeypatch, written):
    monkeypatch.setenv("SOME_SECRET", "hunter2")
    (tmp_path / "secret").write_bytes(b"hunter2\r\n")

    settings = load(f"{SASL}password = {written}")

    assert settings.kafka.sasl.password.get_secret_value() == "hunter2"
    assert "hunter2" not in repr(settings)


@pytest.mark.parametrize("password", ["1234", "[1]", "{}", "{a=1}", "true", "a, b"])
def test_a_password_in_a_variable_is_taken_as_it_is(load, password):
    assert load(SASL, KAFKA_SASL_PASSWORD=password).kafka.sasl.password.get_secret_value() == password


@pytest.mark.parametrize(
    "text",
    [
        SASL + "password = hunter2",
        SASL + 'password = "hunter2',
        SASL + 'password = ["hunter2"]',
        SASL + 'pasword = "hunter2"',
        SASL + 'password = "hunter2"\nmechanism = "other"',
        KAFKA + 'sasl = "u:hunter2"',
        KAFKA + 'sasl.password = "hunter2"',
        'kafka.brokers = ["u:hunter2@kafka.test:9092"]',
        'kafka.brokers = ["hunter2@kafka.test:9092"]',
    ],
)
def test_no_refusal_shows_a_secret(refusal, text):
    assert "hunter2" not in refusal(text)
