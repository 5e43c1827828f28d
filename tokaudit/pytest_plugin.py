"""Prints the report that a failed test was looking at, since pytest cuts its `repr` short."""

import sys
from collections.abc import Generator
from typing import Any

import pytest


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
    outcome = (yield).get_result()
    # It loads with every pytest beside tokaudit, so it imports nothing of that.
    printable = sys.modules.get("tokaudit.commands.printable")
    if printable and call.excinfo and call.excinfo.errisinstance(AssertionError):
        values = call.excinfo.traceback[-1].locals.values()
        shown = (str(each) for each in values if type(each) in (printable.PrintableReport, printable.PrintableDiff))
        outcome.sections += [("tokaudit", text) for text in dict.fromkeys(shown)]
