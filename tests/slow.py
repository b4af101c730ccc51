"""The tests that only `pytest --all` runs, so that plain `pytest` takes about five minutes.

Each entry is the start of a test's id. A single test can also be marked with `@pytest.mark.slow`. A test that
runs on both hosts is slow on workers.
"""

_OF_THE_HARNESS = (
    "tests/benchmarks/",
    "tests/support/",
    "tests/security/test_noninterference.py::test_the_quicker_run",
)
_REMOVED_CHECKS = "_check_is_removed"
_WITH_OTHER_PROGRAMS = (
    "tests/console/test_alert_links.py",
    "tests/console/test_demo.py",
    "tests/console/test_every_page.py",
    "tests/console/test_on_call.py",
    "tests/console/test_servers.py",
    "tests/deploy/test_image.py",
    "tests/docs/test_commands.py",
    "tests/deploy/test_locked_down_kafka.py",
    "tests/docs/test_tutorial.py",
    "tests/packaging/",
    "tests/upstream/test_debezium.py",
    "tests/worker/test_compaction.py",
    "tests/worker/test_oauth_login.py",
    "tests/worker/test_startup.py",
)
_WITH_MANY_RESTARTS = (
    "tests/api/test_forgetting.py",
    "tests/api/test_resume.py",
    "tests/faults/",
    "tests/isolation/test_admin.py",
    "tests/isolation/test_crash_loop.py",
    "tests/monitoring/test_faults.py",
    "tests/sinks/test_alert_life.py",
    "tests/sinks/test_digests.py",
    "tests/sinks/test_reconciling.py",
    "tests/sinks/test_retries.py",
    "tests/sinks/truth/",
    "tests/upstream/test_busy_source.py",
    "tests/upstream/test_stall.py",
    "tests/worker/test_bad_records.py",
    "tests/worker/test_crashes.py",
    "tests/worker/test_joining.py",
    "tests/worker/test_lookup_alerts.py",
    "tests/worker/test_source_gaps.py",
    "tests/worker/test_standby.py",
)
_WITH_MUCH_RANDOM_INPUT = (
    "tests/fuzz/test_hard_queries.py",
    "tests/properties/test_joining.py",
    "tests/security/test_noninterference.py::test_hidden_things",
    "tests/security/test_openapi.py",
    "tests/traffic/test_incidents.py",
)


def is_slow(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    return bool(
        item.get_closest_marker("slow")
        or (item.get_closest_marker("kafka") and "worker" in parameters)
        or _REMOVED_CHECKS in item.nodeid
        or item.nodeid.startswith(
            _OF_THE_HARNESS + _WITH_OTHER_PROGRAMS + _WITH_MANY_RESTARTS + _WITH_MUCH_RANDOM_INPUT
        )
    )
