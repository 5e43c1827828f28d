"""FOLDER@REF, with real git and Git LFS."""

import shutil

import numpy
import pytest
import safetensors.numpy

from support import gguf_files, pipelines, tiny
from support.auditing import audit
from support.command import tokaudit
from support.runner import commit, git
from tokaudit.core.errors import Unavailable, UsageError
from tokaudit.core.options import Options
from tokaudit.run.gate.config import configured
from tokaudit.source.snapshot.take import take_snapshot
from tokaudit.source.snapshot.weights import Weights
from tokaudit.source.target.source import Refused
from tokaudit.source.target.spec import parse_target

FILE = "tokenizer.json"


@pytest.fixture
def root(tmp_path):
    git(tmp_path, "init", "work")
    return tmp_path / "work"


@pytest.fixture
def model(root):
    return tiny.byte_level(root / "my model")


def taken(target, **options):
    with take_snapshot(parse_target(str(target), chosen := Options(**options)), chosen) as snapshot:
        return snapshot


def with_lfs(root):
    git(root, "lfs", "install", "--local")
    git(root, "lfs", "track", FILE, "*.safetensors")


@pytest.mark.parametrize("lfs", [False, True])
def test_a_folder_is_read_as_it_was(root, model, lfs):
    table = numpy.arange(2000, dtype="float32").reshape(1000, 2)
    safetensors.numpy.save_file({"model.embed_tokens.weight": table}, model.path / "model.safetensors")
    if lfs:
        with_lfs(root)
    first, before = commit(root), taken(model)
    shutil.rmtree(model)
    commit(root)
    old = taken(f"{model}@HEAD~1")
    assert (old.hashes, old.tensors, old.revision) == (before.hashes, before.tensors, first)
    assert taken(f"{root}@HEAD@{{1}}", subfolder="my model").hashes == before.hashes
    rows, names = Weights(old, Options()).table, {}
    exec(rows.script(), names)
    assert list(names["row"](7)) == list(rows.rows([7, 900])[7]) == [14, 15]
    with pytest.raises(Unavailable, match="has no folder"):
        taken(f"{model}@HEAD")


def test_lfs_gives_a_clone_the_tokenizer_and_no_weights(root, model, tmp_path):
    model.write("model.safetensors", "weights")
    with_lfs(root)
    commit(root)
    git(tmp_path, "clone", root.as_uri(), clone := tmp_path / "clone")
    with pytest.raises(Unavailable, match=r"is in Git LFS.*lfs fetch origin"):
        taken(f"{clone}/my model@HEAD", offline=True)
    old = taken(f"{clone}/my model@HEAD")
    assert old.hashes == taken(model).hashes and "model.safetensors is a Git LFS pointer" in old.no_table
    assert sum(each.is_file() for each in (clone / ".git/lfs/objects").rglob("*")) == 1


def test_nothing_that_the_repository_configures_runs(root, model, tmp_path):
    with_lfs(root)
    commit(root)
    git(tmp_path, "clone", root.as_uri(), clone := tmp_path / "clone")
    (program := tmp_path / "program").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    filters = [f"filter.lfs.{step}" for step in ("smudge", "clean", "process")]
    for key in (*filters, "core.fsmonitor", "core.pager", "credential.helper", "lfs.customtransfer.own.path"):
        git(clone, "config", key, program)
    git(clone, "config", "lfs.standalonetransferagent", "own")
    assert taken(f"{clone}/my model@HEAD").hashes == taken(model).hashes
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("ref", "error"), [("--all", UsageError), ("", UsageError), ("v9", Unavailable)])
def test_a_wrong_ref(root, model, ref, error):
    commit(root)
    with pytest.raises(error, match="commit"):
        taken(f"{model}@{ref}")


def test_a_folder_of_that_name_wins(root, model):
    commit(root)
    assert taken(tiny.wordpiece(root / "my model@HEAD")).revision is None


def test_a_download_outside_git_leaves_its_revisions_to_the_hub(tmp_path, monkeypatch):
    (tmp_path / "org/name").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    assert parse_target("org/name@v2", Options()).repo_id == "org/name"
    with pytest.raises(Unavailable, match="no git work tree"):
        taken("org/name@HEAD")


@pytest.mark.parametrize("place", ["inner", "../beside", "../../outside"])
def test_links_have_the_rules_of_a_folder(root, model, place):
    before = taken(model).hashes
    (model.path / place).mkdir()
    (model.path / FILE).rename(model.path / place / "real")
    (model.path / "way").symlink_to(place)
    (model.path / "loop").symlink_to(".")
    (model.path / FILE).symlink_to("way/real")
    commit(root)
    assert taken(f"{model}@HEAD", follow_symlinks=True).hashes == before
    if place == "inner":
        assert taken(f"{model}@HEAD").hashes == before
    else:
        with pytest.raises(Refused, match="leads out of the target"):
            taken(f"{model}@HEAD")


def test_a_link_into_dot_git_is_refused(root):
    tiny.byte_level(root).remove(FILE)
    (root / FILE).symlink_to(".git/config")
    commit(root)
    with pytest.raises(Refused, match="leads out of the target"):
        taken(f"{root}@HEAD")


def test_a_gguf_file_and_a_pipeline_s_part(root):
    gguf_files.write(root / "m.gguf")
    pipelines.pipeline(root / "pipeline")
    commit(root)
    for name in ("m.gguf", "pipeline/tokenizer"):
        assert taken(f"{root / name}@HEAD").hashes == taken(root / name).hashes


def test_snippets_read_the_commit(root, model):
    with_lfs(root)
    model.add_token("<|stray|>", grow=False)
    commit(root)
    shutil.rmtree(model)
    assert "git" in audit(f"{model}@HEAD", select="id-range").findings[0].reproduce


def test_fix_writes_to_no_commit(root, model):
    commit(root)
    assert "--write needs" in tokaudit("fix", f"{model}@HEAD", "--write").stderr


@pytest.mark.parametrize("base", ["my model", "my model@HEAD", "./gone@v1"])
def test_a_config_s_base_is_beside_it(root, model, base):
    (config := root / "tokaudit.toml").write_text(f'base = "{base}"')
    options, _ = configured({"config": config, "ignore_inherited": True})
    assert options.base == str(root / base)
    assert configured({"config": config, "base": "org/name"})[0].base == "org/name"


def test_a_discovered_config_s_base_stays_in_its_folder(root, monkeypatch):
    monkeypatch.chdir(root)
    for base in ("..", "..@HEAD", "../gone", ".git", root.parent):
        (root / "tokaudit.toml").write_text(f'base = "{base}"')
        with pytest.raises(UsageError, match="leads outside"):
            configured({}, discover=True)
    (root / "tokaudit.toml").write_text('base = "org/name@v2"')
    assert configured({}, discover=True)[0].base == "org/name@v2"
