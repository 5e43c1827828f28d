import subprocess
import sys

import pytest

import tokaudit
from support import tiny


def test_audit_returns_the_report_without_importing_transformers(tmp_path):
    program = "import sys, tokaudit; print(tokaudit.audit(sys.argv[1]).verdict, 'transformers' in sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", program, tiny.wordpiece(tmp_path).path], capture_output=True, text=True
    )
    assert done.stdout == "pass False\n", done.stderr


def test_options_are_keywords(tmp_path):
    report = tokaudit.audit(tiny.byte_level(tmp_path).path, static=True, vocab_size=10)
    assert report.exit_code == 1
    assert report.audits[0].check("id-range").status == "fail"
    with pytest.raises(tokaudit.UsageError, match="vocab_size"):
        tokaudit.audit(tmp_path, rows=10)


def test_every_public_name_exists():
    assert all(getattr(tokaudit, name) for name in tokaudit.__all__)
    assert dir(tokaudit) == sorted(tokaudit.__all__)


def test_a_static_audit_starts_no_process_and_imports_no_tokenizer_library(tmp_path):
    program = """
import sys, tokaudit
sys.addaudithook(lambda event, _: event == "subprocess.Popen" and print("started a process"))
print(tokaudit.audit(sys.argv[1], static=True).verdict, *sys.modules.keys() & {"transformers", "tokenizers"})
"""
    done = subprocess.run([sys.executable, "-c", program, tiny.coded(tmp_path).path], capture_output=True, text=True)
    assert done.stdout == "pass\n", done.stderr


def test_a_static_audit_says_that_code_was_not_run(tmp_path):
    assert tokaudit.audit(tiny.coded(tmp_path).path, static=True).audits[0].environment["remote_code"] == "refused"
