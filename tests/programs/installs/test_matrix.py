import pytest

import tokaudit
from support import tiny
from tokaudit.core.options import Options
from tokaudit.run.auditor import audit_named
from tokaudit.run.session import Session
from tokaudit.source.target.spec import parse_target
from tokaudit.testing import run_audit


def test_kimi_k25_fails_under_one_release_alone(shared, releases):
    wanted = releases("5.3.0", "5.5.3", "5.5.4")
    report = tokaudit.audit(shared / "tokenizers/kimi-k2.5", transformers=wanted, select="loader-parity")
    verdicts = {audit.environment["transformers"]: audit.verdict for audit in report.audits}
    assert verdicts == {"5.3.0": "pass", "5.5.3": "fail", "5.5.4": "pass"}
    (moved,) = [finding for finding in report.findings if finding.kind.endswith("moved-ids")]
    assert "<|media_pad|>" in moved.subjects and moved.witness.text in moved.message
    assert moved.witness.results["call@5.5.4"] == moved.witness.results["declared"] != moved.witness.results["call"]
    assert moved.reproduce.startswith("# Found under transformers 5.5.3.")


def test_kimi_k3_shows_where_the_seven_are_live(shared, releases):
    wanted = releases("4.57.6", "5.14.1")
    old, new = tokaudit.audit(shared / "tokenizers/kimi-k3", transformers=wanted, select="loader-parity").audits
    assert not old.findings
    (live,) = new.findings
    assert len(live.subjects) == 7 and "<|im_end|>" in live.subjects
    assert live.witness.results["call@5.14.1"][0] >= 163840 > max(live.witness.results["call@4.57.6"])


def test_a_release_that_cannot_be_built_is_never_a_pass(index, tmp_path):
    repo = tiny.byte_level(tmp_path / "model")
    report = tokaudit.audit(repo, transformers="9.9.9", select="saved-state")
    assert report.exit_code == 3 and report.audits[0].requested == "9.9.9"
    assert "--python" in report.audits[0].check("saved-state").reason
    options = Options(transformers=("9.9.9",))
    with (
        Session() as session,
        pytest.raises(tokaudit.Blocked),
        session.opened(parse_target(str(repo), options), options),
    ):
        pass


def test_releases_share_one_snapshot_and_none_is_audited_twice(index, tmp_path):
    repo = tiny.byte_level(tmp_path / "model")

    def edit_meanwhile(step):
        if step.startswith("installing"):
            repo.set("config.json", note=step)

    before = tokaudit.audit(repo, static=True, select="load").audits[0].files
    with Session(edit_meanwhile) as session:
        audits = audit_named(session, str(repo), Options(transformers=("latest", "4.57", "5.1.0"), select=("load",)))
    assert [audit.requested for audit in audits] == ["latest", "4.57"]
    assert all(audit.files == before and audit.verdict == "incomplete" for audit in audits)


def test_nothing_is_installed_for_a_target_that_cannot_be_had(index, tmp_path):
    assert tokaudit.audit(tmp_path / "absent", transformers="5.1.0,4.57.6").exit_code == 2
    assert not (tmp_path / "cache").exists()


def test_a_single_audit_takes_a_single_release(tmp_path):
    with pytest.raises(tokaudit.UsageError, match="one release"):
        run_audit(tmp_path, transformers=("5.1.0", "4.57.6"))
