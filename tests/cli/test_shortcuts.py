import subprocess
import sys

import pytest


def run(*arguments):
    done = subprocess.run([sys.executable, "-m", "tokaudit", *arguments], capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(("command", "code"), [("checks", 0), ("explain load", 0), ("explain lode", 2)])
def test_a_command_without_flags_answers_as_it_does_through_the_parser(command, code):
    direct = run(*command.split())
    assert direct[0] == code
    assert direct == run(*command.split(), "--")
