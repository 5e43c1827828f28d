import pytest

import tokaudit
from support import tiny
from support.auditing import run_own
from tokaudit.testing import run_audit


def test_a_check_cannot_skip_a_tokenizer_that_it_did_not_see(tmp_path):
    @tokaudit.check("house-rule")
    def rule(audit):
        if not audit.controls:
            raise tokaudit.Skip("There are no control tokens.")

    repo = tiny.coded(tmp_path).write("tokenizer_config.json", {"auto_map": {"AutoTokenizer": ["a.B", None]}})
    (result,) = run_own([rule], repo, no_remote_code=True)
    assert result.status == "blocked"


def test_a_loader_that_failed_is_not_listed_as_a_path(tmp_path):
    repo = tiny.coded(tmp_path).write("tokenizer.json", {"model": {"type": "none"}})
    look = tokaudit.check("look")(lambda audit: audit.other_loaders and None)
    paths = run_audit(repo, [look]).environment["paths"]
    assert "call" in paths and "tokenizers" not in paths


def test_a_string_does_not_grant_trust(tmp_path):
    with pytest.raises(tokaudit.UsageError, match="True or False"):
        tokaudit.audit(tmp_path, trust_remote_code="false")
