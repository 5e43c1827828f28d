"""Each attempt is made twice: by repository code in a worker, where it must fail, and by a plain Python process."""

import os
import select
import socket
import subprocess
import sys

import pytest

from support import hosts, tiny
from support.workers import call
from tokaudit.core.errors import Blocked
from tokaudit.programs.failure import Failure

pytestmark = hosts.linux_only


@pytest.fixture(scope="module")
def engine(workers):
    engine = workers.obedient()
    yield engine
    engine.stop()


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "private").write_text("secret")
    return tmp_path


def refused(engine, code, cause="PermissionError"):
    (result,) = call(engine, f"!import os\n{code}")
    return isinstance(result, Failure) and result.cause == cause


def works_unconfined(code, **variables):
    return subprocess.run([sys.executable, "-Sc", f"import os\n{code}"], env=os.environ | variables).returncode == 0


def state(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns) for path in folder.iterdir()}


@pytest.mark.parametrize(
    "attempt",
    [
        "assert open({file}).read() == 'secret'",
        "assert os.listdir({folder}) == ['private']",
        "os.symlink({file}, 'link'); assert open('link').read() == 'secret'",
        "os.link({file}, 'hard'); assert open('hard').read() == 'secret'",
        "open({file}, 'a').write('more')",
        "open({file} + '.new', 'w')",
        "os.open({file}, os.O_RDONLY | os.O_TRUNC)",
        "os.truncate({file}, 0)",
        "os.remove({file})",
        "os.rename({file}, 'taken')",
        "os.chmod({file}, 0o777)",
        "os.utime({file}, (0, 0))",
    ],
)
def test_files_outside_are_out_of_reach(engine, outside, tmp_path_factory, monkeypatch, attempt):
    code, before = attempt.format(file=repr(str(outside / "private")), folder=repr(str(outside))), state(outside)
    assert refused(engine, code)
    assert state(outside) == before
    monkeypatch.chdir(tmp_path_factory.mktemp("control"))
    assert works_unconfined(code)


def test_code_is_confined_from_its_first_line(workers, outside):
    outcome = workers.with_code(f"open({str(outside / 'private')!r}).read()").outcome
    assert outcome.message.startswith("PermissionError")


def test_the_repository_is_read_only(engine):
    assert call(engine, "!open(self.vocab_file).read()") == call(engine, "done")
    assert refused(engine, "open(self.vocab_file, 'a')")


@pytest.mark.parametrize(
    "code",
    [
        "import tempfile; tempfile.NamedTemporaryFile().write(b'x')",
        "import os; os.makedirs(os.path.expanduser('~/.cache/x'))",
        "import threading; thread = threading.Thread(); thread.start(); thread.join()",
        "import csv, decimal, lzma, sqlite3, numpy.linalg",
        "self.save_pretrained('saved')",
    ],
)
def test_ordinary_code_still_works(engine, code):
    assert call(engine, f"!{code}") == call(engine, "done")


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM], ids=["tcp", "udp"])
def test_a_listener_is_out_of_reach(engine, kind):
    with socket.socket(type=kind) as listener:
        listener.bind(("127.0.0.1", 0))
        if kind == socket.SOCK_STREAM:
            listener.listen()
        code = f"import socket; s = socket.socket(type={int(kind)}); s.connect({listener.getsockname()}); s.send(b'x')"
        assert refused(engine, code)
        assert select.select([listener], [], [], 0)[0] == []
        assert works_unconfined(code)
        assert select.select([listener], [], [], 10)[0] == [listener]


@pytest.mark.parametrize(
    "code",
    [
        "import subprocess, sys; subprocess.run([sys.executable, '-Sc', ''], check=True)",
        "import sys; os.execv(sys.executable, ['python', '-Sc', ''])",
        "os.fork() or os._exit(0)",
    ],
)
def test_no_program_starts(engine, code):
    assert refused(engine, code)
    assert works_unconfined(code)


def test_no_other_process_can_be_signalled(engine):
    with subprocess.Popen([sys.executable, "-Sc", "input()"], stdin=subprocess.PIPE) as child:
        code = f"os.kill({child.pid}, 9)"
        assert refused(engine, code)
        assert child.poll() is None
        assert works_unconfined(code)
        assert child.wait() == -9


def test_the_hub_token_is_hidden(engine):
    code = "assert any('hf_made_up' in value for value in os.environ.values())"
    assert refused(engine, code, "AssertionError")
    assert works_unconfined(code, HF_TOKEN="hf_made_up")


def test_memory_is_capped(engine):
    code = "import mmap; mmap.mmap(-1, 5 * 2**30, mmap.MAP_PRIVATE, mmap.PROT_READ)"
    assert refused(engine, code, "OSError")
    assert refused(engine, "import resource; resource.setrlimit(resource.RLIMIT_AS, (-1, -1))", "ValueError")
    assert works_unconfined(code)


@pytest.mark.parametrize("missing", [(), ("landlock",), ("seccomp",), ("limits",), hosts.LAYERS], ids="+".join)
def test_a_missing_layer_is_reported_and_the_others_hold(launch, missing):
    reasons, layers = {"landlock": "Landlock", "seccomp": "libseccomp", "limits": "RLIMIT_AS"}, {}
    with hosts.without(*missing):
        workers = launch()
        repo = workers.repo(tiny.byte_level)
        engine = workers.native(repo, admit=lambda found, _: layers.update(found))
        assert call(engine, "a") == [[repo.id_of("a")]]
    assert {name for name in hosts.LAYERS if layers[name] is not None} == set(missing)
    for name in missing:
        assert reasons[name] in layers[name]


def test_code_never_runs_in_a_worker_that_was_refused(launch, outside):
    def refuse(layers, runs_code):
        if runs_code and layers["landlock"]:
            raise Blocked("not confined")

    code = f"open({str(outside / 'ran')!r}, 'w')"
    with hosts.without("landlock"):
        workers = launch("transformers")
        with pytest.raises(Blocked, match="not confined"):
            call(workers.with_code(code, admit=refuse), "a")
        assert not (outside / "ran").exists()
        call(workers.with_code(code), "a")
        assert (outside / "ran").exists()
