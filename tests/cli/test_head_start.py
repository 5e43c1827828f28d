import pytest

from tokaudit.cli.head_start import head_start


@pytest.mark.parametrize("line", ["", "check", "checks -h", "check x --static", "check x --python=y", "check --help"])
def test_no_process_starts_for_a_command_that_needs_none(line):
    with head_start(line.split()) as launcher:
        assert launcher is None


def test_an_audit_finds_transformers_imported():
    with head_start(["check", "x"]) as launcher:
        assert launcher.versions()["libraries"]["transformers"]
