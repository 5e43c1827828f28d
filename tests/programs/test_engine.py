"""Repository code that raises, exits, aborts, hangs, prints or lies."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from support import hosts, tiny
from support.processes import eventually
from support.workers import OBEDIENT, call
from tokaudit.core.errors import Blocked
from tokaudit.programs import clocks, process
from tokaudit.programs import engine as engine_module
from tokaudit.programs.failure import UNTRIED, Failure, LoadFailure
from tokaudit.programs.replies import is_text

EXIT = "!import os; os._exit(3)"
HANG = "!while True: pass"
SLEEP = "!import time\nwhile True: time.sleep(0.01)"
UNTIL_RESUMED = "import os\nopen('started', 'w').close()\nwhile not os.path.exists('resumed'): pass"
CHANNEL = "import sys; frame = sys._getframe()\nwhile 'channel' not in frame.f_locals: frame = frame.f_back\n"


def sending(data):
    return f"{CHANNEL}frame.f_locals['channel'].sendall({data!r})"


def framed(body):
    return len(body).to_bytes(8, "big") + body


@pytest.fixture
def engine(workers):
    engine = workers.obedient()
    yield engine
    engine.stop()


@pytest.fixture
def impatient(engine, monkeypatch):
    monkeypatch.setattr(engine_module, "INPUT_SECONDS", 0.7)
    return engine


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("raise ValueError('no vocabulary')", "ValueError: no vocabulary"),
        ("raise SystemExit(4)", "SystemExit: 4"),
        ("import os; os._exit(3)", "the process exited with code 3"),
        ("import os; os.abort()", "the process died of SIGABRT"),
        ("input()", "EOFError"),
        ("def broken(:", "SyntaxError"),
        (sending(framed(b"[]")), "its reply was unreadable"),
        (sending(framed(b"7")), "its reply was unreadable"),
        (sending(framed(b'{"description":{"class_name":"x","added":[7]}}')), "its reply was unreadable"),
    ],
    ids=["raises", "exits", "hard-exit", "aborts", "asks", "syntax", "list", "number", "description"],
)
def test_a_load_that_fails_says_why(workers, code, message):
    outcome = workers.with_code(code).outcome
    assert isinstance(outcome, LoadFailure)
    assert outcome.message.startswith(message)


def test_a_load_that_hangs_is_given_up(workers):
    outcome = workers.with_code(HANG[1:], timeout=0.5).outcome
    assert outcome == LoadFailure("it did not finish within 0.5 s", kind="hang")


def started(engine):
    """The worker's id, once it runs UNTIL_RESUMED."""
    assert eventually(lambda: engine.scratch and (engine.scratch / "started").exists())
    return engine._process._pid


def pause(pid, scratch, seconds):
    os.kill(pid, signal.SIGSTOP)
    time.sleep(seconds)
    (scratch / "resumed").touch()
    os.kill(pid, signal.SIGCONT)


@hosts.linux_only
def test_a_pause_is_not_held_against_a_load(workers):
    engine = workers.with_code(UNTIL_RESUMED, timeout=2)
    pause(started(engine), engine.scratch, 3)
    assert not isinstance(engine.outcome, LoadFailure) and not engine.host.ledger.uncacheable


@hosts.linux_only
@pytest.mark.parametrize("texts", [["a"], ["a" * 50] * 20_000], ids=["short", "more-than-the-socket-holds"])
def test_a_pause_is_not_held_against_an_input(impatient, texts):
    expected = call(impatient, texts[0]) * len(texts)
    os.kill(pid := impatient._process._pid, signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        pool.submit(pause, pid, impatient.scratch, 1.5)
        assert call(impatient, *texts) == expected
    assert not impatient.host.ledger.uncacheable


def test_a_suspended_machine_uses_up_no_limit(workers, monkeypatch):
    monkeypatch.setattr(clocks, "monotonic", count(step=3600).__next__)
    assert not isinstance(workers.with_code("import time; time.sleep(0.3)").outcome, LoadFailure)


@hosts.linux_only
def test_a_worker_that_stays_paused_blocks_the_audit(workers, monkeypatch):
    engine = workers.obedient(timeout=2)
    call(engine, "a")
    monkeypatch.setattr(process, "REQUEST_SECONDS", 1)
    os.kill(engine._process._pid, signal.SIGSTOP)
    with pytest.raises(process.Stalled, match="too little processor time"):
        engine._process.ask({}, 0.5)


@hosts.linux_only
def test_a_load_that_sleeps_for_ever_is_blocked_and_not_blamed(workers):
    engine = workers.with_code(SLEEP[1:], timeout=2)
    with pytest.raises(Blocked, match="waited for 2 s without computing"):
        engine.outcome  # noqa: B018
    assert engine.host.ledger.uncacheable


@hosts.linux_only
def test_an_input_that_sleeps_for_ever_blocks_its_operation(impatient):
    for text in (SLEEP, "a"):
        with pytest.raises(Blocked, match="sleeps or blocks"):
            call(impatient, text)
    assert impatient.host.ledger.uncacheable
    assert impatient.run("decode", [[]], is_text) == [""]


def test_a_load_error_points_at_its_line_and_hides_temporary_paths(workers):
    repo = workers.repo(tiny.coded).append(tiny.CODE, "raise ValueError(f'{__file__} {object()}')\n")
    first, second = (workers.pretrained(repo).outcome for _ in range(2))
    assert first.frames == ((tiny.CODE, len(repo.read(tiny.CODE).splitlines())),)
    assert first == second
    assert str(workers.folder) not in first.message


@pytest.mark.parametrize("code", ["import absent_package", "__import__('absent_package.part')"])
def test_a_missing_package_is_named(workers, code):
    assert workers.with_code(code).outcome.missing_packages == ("absent_package",)


def test_a_bad_import_from_an_installed_package_is_no_missing_package(workers):
    outcome = workers.with_code("from transformers import Absent").outcome
    assert outcome.message.startswith("ImportError")
    assert outcome.missing_packages == ()


@pytest.mark.parametrize(
    ("text", "kind", "message"),
    [
        ("!raise KeyError('x')", "raised", "KeyError: 'x'"),
        ("!raise SystemExit", "raised", "SystemExit"),
        (EXIT, "crash", "the process exited with code 3"),
        ("!import os; os.write(2, b'why'); os.abort()", "crash", "the process died of SIGABRT (why)"),
        ("!import ctypes; ctypes.string_at(0)", "crash", "the process died of SIGSEGV"),
    ],
)
def test_a_bad_input_fails_alone(engine, text, kind, message):
    a, b = call(engine, "a", "b")
    first, failure, last = call(engine, "a", text, "b")
    assert (first, failure) == (a, Failure(message, kind))
    assert last == (b if kind == "raised" else UNTRIED)
    assert call(engine, "b") == [b]


def test_a_failure_has_fields(engine):
    (raised,) = call(engine, "!raise type('Odd: one', (Exception,), {})('Not installed: torch')")
    assert (raised.cause, raised.words, raised.missing_packages) == ("Odd: one", "Not installed: torch", ())
    exited, killed = (call(engine, text)[0] for text in (EXIT, "!import os; os.abort()"))
    assert (exited.exit_code, killed.exit_code, killed.cause) == (3, -signal.SIGABRT, "crash")
    assert Failure("KeyError: 'x'").cause == "KeyError"


def test_a_hang_is_pinned_on_its_input_and_not_waited_for_again(impatient):
    a, b = call(impatient, "a", "b")
    hang = Failure("it did not finish within 0.701 s", "hang")
    assert call(impatient, "a", HANG, "b") == [a, hang, UNTRIED]
    scratch = impatient.scratch
    assert call(impatient, "a", HANG, "b") == [a, hang, b]
    assert impatient.scratch == scratch


def test_the_time_limit_is_for_each_input(impatient):
    assert call(impatient, *["!import time; time.sleep(0.1)"] * 12) == call(impatient, "done") * 12


def test_a_tokenizer_that_keeps_crashing_is_given_up(engine, monkeypatch):
    monkeypatch.setattr(engine_module, "DEATH_BUDGET", 2)
    assert [call(engine, f"{EXIT} # {n}")[0].kind for n in range(2)] == ["crash", "crash"]
    with pytest.raises(Blocked, match="keeps crashing"):
        call(engine, "a")
    assert engine.run("decode", [[]], is_text) == [""]


def test_a_death_that_does_not_recur_is_no_failure(engine):
    expected = call(engine, "a", "done")
    call(engine, "!self.worn = True")
    assert call(engine, "a", "!import os; hasattr(self, 'worn') and os._exit(1)") == expected


def test_a_stopped_engine_loads_afresh(engine):
    assert call(engine, "!self.worn = True", "!self.worn") == call(engine, "done") * 2
    engine.stop()
    assert call(engine, "!self.worn")[0].cause == "AttributeError"


def test_printing_disturbs_nothing(launch, capfd):
    noise = "import sys; print('x' * 200_000, flush=True); print('y' * 200_000, file=sys.stderr, flush=True)"
    engine = launch("transformers").with_code(noise + OBEDIENT)
    assert call(engine, f"!{noise}") == call(engine, "done")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "data",
    [b"\xff" * 8, framed(b"\xff"), framed(b"[" * 100_000), framed(b"null"), framed(b'{"results":["x"],"failures":[]}')],
    ids=["too-long", "no-json", "too-deep", "null", "wrong-type"],
)
def test_a_bad_reply_is_a_crash(engine, data):
    expected = call(engine, "a")
    (failure,) = call(engine, f"!{sending(data)}")
    assert failure.kind == "crash"
    assert failure.message.startswith("its reply was unreadable")
    assert call(engine, "a") == expected


def test_a_bad_reply_is_pinned_on_its_input(engine):
    (a,) = call(engine, "a")
    results = call(engine, *["a"] * 70, f"!{sending(framed(b'null'))}", *["a"] * 30)
    assert results[:70] == [a] * 70
    assert results[70].kind == "crash"


def test_a_setting_that_is_no_finite_number_is_dropped(workers):
    repo = workers.repo(tiny.byte_level)
    assert workers.pretrained(repo).outcome.settings["model_max_length"] == tiny.CONTEXT
    repo.set("tokenizer_config.json", model_max_length=float("inf"))
    assert "model_max_length" not in workers.pretrained(repo).outcome.settings


def test_long_requests_are_split_and_keep_their_order(engine, monkeypatch):
    texts = [str(number) * (number % 7) for number in range(40)]
    expected = call(engine, *texts)
    monkeypatch.setattr(engine_module, "MAX_BATCH_INPUTS", 6)
    monkeypatch.setattr(engine_module, "MAX_BATCH_UNITS", 20)
    assert call(engine, *texts) == expected
