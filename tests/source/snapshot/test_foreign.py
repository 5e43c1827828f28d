import hashlib
import json
from pathlib import Path

import pytest

from support import tiny
from support.mock_hub import mock_hub
from tokaudit.core.options import Options
from tokaudit.source.files.code import Code
from tokaudit.source.files.folder import Files
from tokaudit.source.snapshot.take import take_snapshot
from tokaudit.source.target.spec import parse_target
from tokaudit.testing import run_audit

SOURCE = Path(tiny.__file__).with_name(tiny.CODE).read_text()
MODULES = {"entry.py": "from .base import TinyTokenizer as Base\nclass FarTokenizer(Base): ...", "base.py": SOURCE}


@pytest.fixture
def hub(tmp_path):
    with mock_hub(tmp_path / "home") as hub:
        yield hub


def naming(tmp_path, repo_id):
    """A tokenizer whose class is in `repo_id`."""
    tiny.coded(folder := tmp_path / "model")
    (folder / tiny.CODE).unlink()
    config = json.loads((folder / "tokenizer_config.json").read_bytes())
    config["auto_map"] = {"AutoTokenizer": [f"{repo_id}--entry.FarTokenizer", None]}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def take(target, **options):
    return take_snapshot(parse_target(str(target), Options()), Options(**options))


def test_it_is_pinned_listed_and_confined(hub, tmp_path):
    commit = hub.publish("org/code-1.5", MODULES | {"modeling.py": "", "config.json": "{}"})
    folder = naming(tmp_path, "org/code-1.5")
    (folder / "entry.py").write_text("raise RuntimeError('the namesake ran')")
    result = run_audit(folder, select=("load", "save-reload"))
    assert [check.status for check in result.checks if check.id in ("load", "save-reload")] == ["pass", "pass"]
    assert result.environment["remote_code"] == "confined"
    assert {name: digest for name, digest in result.files.items() if "@" in name} == {
        f"org/code-1.5@{commit}/{name}": hashlib.sha256(text.encode()).hexdigest() for name, text in MODULES.items()
    }
    assert all(commit in path for _, path, _ in hub.requests if "/resolve/" in path)


def test_it_is_read_and_then_served_from_the_cache(hub, tmp_path):
    home = f"org/code@{hub.publish('org/code', MODULES)}"
    folder = naming(tmp_path, "org/code")
    for offline in (False, True):
        hub.requests.clear()
        with take(folder, offline=offline) as snapshot:
            code = Code(Files(snapshot.folder))
            assert set(code.trees) == {f"{home}/entry.py", f"{home}/base.py"}
            assert (code.file, code.missing) == (f"{home}/entry.py", ())
            assert code.split_pattern
        assert bool(hub.requests) != offline


def test_a_repository_that_names_itself_gets_the_audited_revision(hub, tmp_path):
    files = {path.name: path.read_bytes() for path in naming(tmp_path, "org/self").iterdir()}
    hub.publish("org/self", files | {"entry.py": "raise RuntimeError('main ran')"})
    commit = hub.publish("org/self", files | MODULES, "old")
    result = run_audit("org/self@old", select=("load",))
    assert result.check("load").status == "pass"
    assert {name for name in result.files if name.endswith(".py")} == {f"org/self@{commit}/{n}" for n in MODULES}


def test_code_that_cannot_be_fetched_blocks_only_what_needs_it(hub, tmp_path):
    folder = naming(tmp_path, "org/gone")
    (folder / "generation_config.json").write_text("{")
    result = run_audit(folder, select=("load", "save-reload"))
    assert result.check("save-reload").status == "blocked"
    assert "org/gone was not found" in result.check("save-reload").reason
    assert result.check("load").findings


@pytest.mark.parametrize("name", ["ABSOLUTE", "../org/code", "./org/code", "~/code", "", "org/code"])
def test_the_name_is_never_a_folder(hub, tmp_path, monkeypatch, name):
    (local := tmp_path / "org/code").mkdir(parents=True)
    (local / "entry.py").write_text("class T: ...")
    monkeypatch.chdir(tmp_path)
    with take(naming(tmp_path, name.replace("ABSOLUTE", str(local)))) as snapshot:
        assert ("not found on the Hub" if name == "org/code" else "not a Hub id") in snapshot.code_unavailable
        assert not Code(Files(snapshot.folder)).trees
    assert bool(hub.requests) == (name == "org/code")


def test_the_target_cannot_stand_in_for_it(hub, tmp_path):
    folder, decoy = naming(tmp_path, "org/code"), f"org/code@{'0' * 40}/entry.py"
    (folder / decoy).parent.mkdir(parents=True)
    (folder / decoy).write_text("class T: ...")
    (folder / "entry.py").write_text(repr(decoy))
    commit = hub.publish("org/code", MODULES)
    with take(folder) as snapshot:
        assert Code(Files(snapshot.folder)).file == f"org/code@{commit}/entry.py"
        assert decoy in snapshot.unread
