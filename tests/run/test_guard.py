import os
import subprocess
import sys
from dataclasses import replace

import pytest

from support import tiny
from tokaudit import Location, Skip, Witness, check, error, note
from tokaudit.testing import run_audit

SOUND = note("kind", "Odd.", fix="Mend it.")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    repo = tiny.byte_level(tmp_path_factory.mktemp("model"))
    after = check("after")(lambda audit: None)
    return lambda function: run_audit(repo, [check("own")(function), after], static=True)


def crashed(result):
    assert [result.verdict, *(each.status for each in result.checks)] == ["incomplete", "error", "pass"]
    return result.checks[0]


@pytest.mark.parametrize(
    ("field", "value", "named"),
    [
        ("kind", None, "kind"),
        ("message", 7, "message"),
        ("fix", " ", "fix"),
        ("severity", "fatal", "severity"),
        ("subjects", [b"x"], "subjects"),
        ("reproduce", None, "script"),
        ("location", "config.json", "at"),
        ("location", Location("config.json", 0), "at"),
        ("location", Location("../config.json"), "at"),
        ("location", Location("/config.json"), "at"),
        ("witness", "text", "witness"),
        ("witness", Witness(), "witness"),
        ("witness", Witness(text="a", results={"call": "1"}), "witness"),
        ("witness", Witness(text="a", results={"call": [1]}, pieces={"call": []}), "witness"),
        ("witness", Witness(messages=[{"role": object()}]), "witness"),
    ],
)
def test_an_unsound_finding_is_a_crash_that_keeps_the_earlier_ones(run, field, value, named):
    own = crashed(run(lambda audit: [SOUND, replace(SOUND, **{field: value})]))
    assert f"`{named}`" in own.reason and len(own.findings) == 1


def returns_from_a_generator(audit):
    yield SOUND
    return error("lost", "Wrong.", fix="Mend it.")


def panics(audit):
    raise BaseException("panic")


@pytest.mark.parametrize(
    "function",
    [lambda audit: False, lambda audit: SOUND, lambda audit: ["x"], lambda: None, returns_from_a_generator, panics],
)
def test_other_nonsense_is_a_crash(run, function):
    assert crashed(run(function)).reason


@pytest.mark.parametrize("value", [object(), {1}, float("nan"), {(1, 2): 3}, iter(int, 1)])
def test_a_measure_that_is_no_json_is_dropped(run, value):
    own = crashed(run(lambda audit: audit.measure(good=[1, None], bad=value)))
    assert own.measures == {"good": [1, None]} and "measure bad" in own.reason


def test_a_plugin_can_skip_but_cannot_ignore_its_own_finding(run):
    def skips(audit):
        raise Skip("Not ours.")

    assert run(skips).checks[0].status == "skip"
    assert run(lambda audit: [replace(SOUND, ignored="Mine.")]).findings[0].ignored is None


def test_ctrl_c_is_not_swallowed(run):
    def interrupted(audit):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(interrupted)


def test_nothing_that_a_plugin_prints_reaches_stdout(run, capfd):
    def noisy(audit):
        print("one")
        yield SOUND
        os.write(1, b"two\n")
        subprocess.run([sys.executable, "-c", "print('three')"], check=True)
        sys.__stdout__.write("four\n")
        raise ValueError

    run(noisy)
    os.write(1, b"report")
    assert capfd.readouterr() == ("report", "one\ntwo\nthree\nfour\n")
