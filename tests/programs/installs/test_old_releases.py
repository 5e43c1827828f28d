"""Classes that were written for an old release of transformers."""

from support import tiny
from support.auditing import audit
from tokaudit import audit as audit_each

OLD_PAD = """
def _pad(self, encoded_inputs, max_length=None, padding_strategy=None, pad_to_multiple_of=None,
         return_attention_mask=None):
    return encoded_inputs
TinyTokenizer._pad = _pad
"""


def test_the_workers_own_calls_work_before_chat_templates(tmp_path, releases):
    repo = tiny.coded(tmp_path)
    result = audit(repo, transformers=(releases("4.33.3"),), select=("load", "path-agreement", "stream-decode"))
    assert [check.status for check in result.checks if check.status != "skip"] == ["pass"] * 3


def test_a_release_is_named_only_if_it_encodes(tmp_path, releases):
    repo = tiny.coded(tmp_path).append(tiny.CODE, OLD_PAD)
    old, *new = audit_each(
        repo, transformers=releases("4.44.2", "4.57.6", "5.3.0").split(","), select=["path-agreement"]
    ).audits
    assert old.verdict == "pass"
    for each in new:
        (finding,) = each.findings
        assert "under transformers 4.44.2: require that release" in finding.fix
