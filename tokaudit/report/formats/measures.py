"""Finds the measures that a report draws by their keys, whichever check took them."""

from collections.abc import Mapping
from typing import Any

from tokaudit.report.model import AuditResult, CheckResult

# Most have two keys, since another check may well count something else under the name `rows`.
TABLE = ("rows", "rows_from")
UNREAD_WEIGHTS = ("weights_unread",)
ID_SPACE = ("rows", "id_space")
COSTS = ("lengths", "scripts")
MINTING = ("control_ids", "mintable")


def check_with(audit: AuditResult, keys: tuple[str, ...]) -> CheckResult | None:
    """The first check that has all of these measures."""
    return next((check for check in audit.checks if all(key in check.measures for key in keys)), None)


def measures_with(audit: AuditResult, keys: tuple[str, ...]) -> Mapping[str, Any]:
    return check.measures if (check := check_with(audit, keys)) else {}
