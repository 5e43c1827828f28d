from importlib import metadata

import pytest

from tokaudit import Need, UsageError, check
from tokaudit.auditing.registry import ENTRY_POINT, installed_checks


def test_a_plugin_that_does_not_import_is_named(monkeypatch):
    entry = metadata.EntryPoint("broken", "no_such_plugin", ENTRY_POINT)
    monkeypatch.setattr(metadata, "entry_points", lambda group: [entry])
    with pytest.raises(UsageError, match=r"no_such_plugin.*uninstall"):
        installed_checks.__wrapped__()


@pytest.mark.parametrize("needs", [Need.TOKENIZER, "tokenizer", ["tokenizer"]])
def test_needs_that_would_not_be_enforced_are_refused(needs):
    with pytest.raises(UsageError, match="list of Need"):
        check("house-rule", needs=needs)
