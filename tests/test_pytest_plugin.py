import subprocess
import sys

from support import tiny


def test_a_failed_assert_shows_the_findings(tmp_path):
    repo = tiny.byte_level(tmp_path / "model")
    repo.add_token("<|tool|>", grow=False)
    audit = f"tokaudit.audit({str(repo.path)!r}, static=True)"
    (tmp_path / "test_own.py").write_text(f"import tokaudit\ndef test_it():\n    report = {audit}\n    assert report\n")
    shown = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True).stdout
    assert "1 failed" in shown and "✗ id-range/past-table" in shown.partition("- tokaudit -")[2]
