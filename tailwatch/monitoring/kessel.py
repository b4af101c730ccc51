"""Report and describe the faults in Kessel's setup that hide resources without being an outage."""

from collections.abc import Container, Iterator

from tailwatch.auth.findings import KesselFindings
from tailwatch.config.kessel import SPICEDB_ID_RULE
from tailwatch.monitoring.report import KesselReport

_NAMED = 5


def kessel_report(findings: KesselFindings, configured: Container[str | None]) -> KesselReport:
    """`configured` holds the principals of the configuration's subscriptions."""
    unnameable = findings.unnameable_principals
    return KesselReport(
        allows_all=findings.allows_all,
        missing_permissions={name: list(types) for name, types in findings.missing_permissions.items()},
        unnameable_principals=[each for each in unnameable if each not in configured][:_NAMED],
        unnameable_in_configuration=[each for each in unnameable if each in configured][:_NAMED],
    )


def kessel_problems(report: KesselReport) -> Iterator[str]:
    if report.allows_all:
        yield (
            "Kessel is in allow-all mode, where it lists no workspaces, so only principals with `all` see "
            "any resource. Set its authz.impl to spicedb or kessel."
        )
    for permission, types in report.missing_permissions.items():
        yield (
            f"Kessel's schema has no permission {permission!r} on workspaces, so these types are denied: "
            f"{', '.join(types)}. Add it to the schema, or correct kessel.permissions."
        )
    for principal in report.unnameable_in_configuration:
        yield f"Kessel cannot name {principal!r}, whose subscriptions see nothing: {SPICEDB_ID_RULE}."


def kessel_warnings(report: KesselReport) -> Iterator[str]:
    """These are only warnings, since one caller's invalid name does not make the installation unwell."""
    for principal in report.unnameable_principals:
        yield f"Kessel cannot name {principal!r}, who is refused: {SPICEDB_ID_RULE}."
