"""Rules in several files, and one rule for several teams."""

import pytest

from tailwatch.agents.host.watched import WatchedConfiguration
from tailwatch.agents.worker.needs import Needs
from tailwatch.config.policy import Policy, PolicyFile
from tailwatch.config.settings import SubscriptionsFile
from tailwatch.config.subscriptions import check_all, check_each

INCLUDE = 'include = ["rules/*.toml"]\n'


def rule(name, more=""):
    return f'[subscriptions.{name}]\nquery = "from events"\n{more}\n'


@pytest.fixture
def write(tmp_path):
    def write(name, text, **options):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, **options)
        return path

    return write


def test_files_are_read_in_a_fixed_order_however_they_were_saved(load, write, tmp_path):
    write("rules/b.toml", rule("b", "# é"), encoding="utf-16", newline="\r\n")
    write("rules/a.toml", rule("a"), encoding="utf-8-sig")
    write("rules/empty.toml", "")
    write("more/deep/c.toml", rule("c"))
    for litter in ("._a.toml", ".#a.toml", "a.toml~", "a.test.toml", "..data/a.toml", "old.toml/x"):
        write(f"rules/{litter}", "not TOML")

    settings = load('include = ["more/**/*.toml", "rules/*.toml", "./rules/a.toml"]\n' + rule("own"))

    assert list(settings.subscriptions) == ["own", "c", "a", "b"]
    assert list(SubscriptionsFile.load_part(tmp_path / "tailwatch.toml").subscriptions) == [
        "own",
        "c",
        "a",
        "b",
    ]


def test_a_pattern_passes_over_the_configuration_and_the_policy(load, write):
    write("policy.toml", "[principals.a]")
    write("a.toml", rule("a"))
    assert list(load('include = "*.toml"\npolicy = "policy.toml"').subscriptions) == ["a"]


def test_an_included_sink_has_its_own_folder_and_takes_variables(load, write, tmp_path):
    sinks = 'sinks.out = { type = "file", path = "out" }\nsinks.bus = { type = "kafka", topic = "paged" }\n'
    write("rules/a.toml", sinks + rule("a"))

    settings = load(INCLUDE + 'kafka.brokers = "a:1"', SUBSCRIPTIONS_A_SINKS="out", SINKS_OUT_LATE="true")

    assert (settings.sinks["out"].path, settings.sinks["out"].late) == (tmp_path / "rules/out", True)
    assert settings.subscriptions["a"].sinks == ["out"]
    assert "paged" in Needs.load(tmp_path / "tailwatch.toml").alert_topics


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("rulez/*.toml", "there is no folder"),
        ("rules/*.tml", "matches no file"),
        ("rules/b.toml", "matches no file"),
        ("rules", 'write "rules/*.toml"'),
        ("rules\\*.toml", "write / between folders"),
    ],
)
def test_a_pattern_that_matches_nothing_is_refused(refusal, write, pattern, words):
    write("rules/a.toml", rule("a"))
    message = refusal(f"include = ['rules/a.toml', '{pattern}']")
    assert f'include "{pattern}"' in message and words in message


def test_a_broken_link_is_refused(refusal, write):
    write("rules/a.toml", rule("a")).with_name("b.toml").symlink_to("gone")
    assert "cannot read the included file" in refusal(INCLUDE)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (rule("b", "sink = 1"), "b.toml: unknown key subscriptions.b.sink; did you mean sinks?"),
        (rule("b", 'sinks = ["x"]'), "b.toml: there is no sink 'x'"),
        ("[subscription.b]", "b.toml: unknown key subscription; did you mean subscriptions?"),
        ("shards = 2", "b.toml: unknown key shards; an included file has only"),
        ("[[subscriptions]]", "b.toml: subscriptions: write each as a table"),
        ("[subscriptions.b]\nquery = from", "b.toml: the included file is not valid TOML"),
        (rule("a-x"), "subscriptions.a-x is defined twice: in {0}/a.toml and in {0}/b.toml"),
        (rule("a", 'teams = ["x"]'), "a-x in {0}/a.toml and by subscriptions.a for the team x in {0}/b.toml"),
        (rule("b", 'teams = ["pya"]') + "[teams.pay]", "there is no [teams.pya]; did you mean pay?"),
        (rule("b", 'teams = ["{id}"]'), "has no braces"),
        (rule("b", "teams = []"), "b.toml: subscriptions.b.teams"),
    ],
)
def test_an_error_names_the_file_and_the_key(refusal, write, text, words):
    folder = write("rules/a.toml", rule("a-x")).parent
    write("rules/b.toml", text)
    assert words.format(folder) in refusal(INCLUDE)


def test_a_faulty_query_is_reported_with_its_file(load, write):
    write("rules/a.toml", '[subscriptions.a]\nquery = "from evnts"')
    (error,) = check_each(load(INCLUDE), None, strict=True)
    assert "rules/a.toml: subscription a: unknown source" in error.message


def test_a_maintenance_window_may_name_only_labels_that_its_alerts_have(load, refusal):
    window = (
        'teams = ["a"]\npauses = [{ from = 2027-01-09T22:00:00Z, until = "2027-01-10T03:00:00+01:00", %s }]'
    )
    (checked,) = check_all(load(rule("r", window % 'labels.team = "a"')), None, strict=True)
    (pause,) = checked.definition.configured_pauses
    assert (pause.until - pause.start, pause.labels) == (4 * 3_600_000, {"team": "a"})
    (error,) = check_each(load(rule("r", window % 'labels.taem = "a"')), None, strict=True)
    assert "did you mean team?" in error.message
    assert "later than from" in refusal(rule("r", window.replace("01-10", "01-08") % "labels = {}"))


def test_each_team_gets_the_rule_with_its_own_settings_and_its_name_as_text(load):
    odd = '5m" or true or "'
    settings = load(
        f"""
        sinks.all = {{ type = "file", path = "a" }}
        sinks.pager = {{ type = "file", path = "b" }}
        teams.pay = {{ principal = "sam", sinks = "pager", labels.tier = "1", parameters.most = 5 }}
        teams.'{odd}' = {{}}
        [subscriptions.busy]
        query = "from resources | where resource.labels.team = $team and resource.data.load > $most"
        parameters.most = 1
        sinks = ["all"]
        teams = {{ pay.parameters.most = 9, '{odd}' = {{}} }}
        alert = {{ summary = "{{team}}: {{key}}", labels.tier = "3", runbook = "https://a.test/{{team}}" }}
        """
    )
    policy = Policy(PolicyFile(principals={"sam": {}, odd: {}}))

    pay, other = (each.definition for each in check_all(settings, policy, strict=True))

    assert (pay.name, pay.principal, pay.sinks) == ("busy-pay", "sam", ("all", "pager"))
    assert (other.name, other.principal, other.sinks) == (f"busy-{odd}", odd, ("all",))
    assert pay.query == other.query and "pay" not in pay.query
    assert (pay.parameters["most"], other.parameters) == (9, {"team": {"string": odd}, "most": 1})
    assert (pay.alert.summary, pay.alert.labels) == ("pay: {key}", {"team": "pay", "tier": "1"})
    assert other.alert.runbook == "https://a.test/5m%22%20or%20true%20or%20%22"
    assert check_all(load(rule("a", 'teams = ["x"]')), None, strict=True)[0].definition.principal is None


def test_files_that_come_change_and_go_are_noticed_as_in_a_config_map(write, tmp_path):
    watched = WatchedConfiguration(write("tailwatch.toml", INCLUDE))

    def is_noticed():
        return any([watched.has_changed(), watched.has_changed()]) and not watched.has_changed()

    def publish(version, **files):
        for name, text in files.items():
            write(f"rules/..{version}/{name}.toml", text)
        (tmp_path / "rules/..next").symlink_to(f"..{version}")
        (tmp_path / "rules/..next").replace(tmp_path / "rules/..data")

    assert is_noticed() and not is_noticed()
    publish(1, a=rule("a"))
    (tmp_path / "rules/a.toml").symlink_to("..data/a.toml")
    assert is_noticed()
    publish(2, a=rule("b"))
    assert not watched.is_as_read and is_noticed() and watched.is_as_read
    added = write("rules/c.toml", rule("c"))
    assert is_noticed()
    added.unlink()
    assert is_noticed()
