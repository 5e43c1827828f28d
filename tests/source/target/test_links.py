import shutil

import pytest

from support import gguf_files, tiny
from support.command import tokaudit
from support.mock_hub import safetensors_header
from support.repo import Repo
from tokaudit.core.errors import Unavailable
from tokaudit.core.options import Options
from tokaudit.source.snapshot.take import take_snapshot
from tokaudit.source.target.spec import parse_target


@pytest.fixture
def repo(tmp_path):
    return tiny.byte_level(tmp_path / "model")


def taken(target, **options):
    with take_snapshot(parse_target(str(target), Options(**options)), Options(**options)) as snapshot:
        return {*snapshot.hashes, *snapshot.tensors}


def move_and_link(path, destination):
    destination.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(path.rename(destination))


def needs_the_flag(target, name, **options):
    with pytest.raises(Unavailable, match=r"leads out of the target.*--follow-symlinks"):
        taken(target, **options)
    assert name in taken(target, follow_symlinks=True, **options)


@pytest.mark.parametrize("place", ["outside", "model-2/file", "model/.git/config", "blobs/0"])
def test_a_file(repo, tmp_path, place):
    move_and_link(repo.path / "config.json", tmp_path / place)
    needs_the_flag(repo, "config.json")


def test_weights(repo, tmp_path):
    repo.write("model.safetensors", safetensors_header({"wte.weight": (9, 4)}))
    move_and_link(repo.path / "model.safetensors", tmp_path / "outside")
    needs_the_flag(repo, "wte.weight")


def test_a_gguf_file(repo, tmp_path):
    gguf_files.write(path := repo.path / "model.gguf")
    move_and_link(path, tmp_path / "outside")
    needs_the_flag(path, "model.gguf")
    needs_the_flag(repo, "model.gguf", gguf=str(path))


def test_folders(repo, tmp_path):
    repo.write("additional_chat_templates/a.jinja", "x")
    move_and_link(repo.path / "additional_chat_templates", tmp_path / "outside")
    needs_the_flag(repo, "additional_chat_templates/a.jinja")
    pipeline = Repo(tmp_path / "pipeline").write("model_index.json", {})
    (pipeline.path / "sub").symlink_to(repo.path)
    needs_the_flag(pipeline, "tokenizer.json", subfolder="sub")
    pipeline.write("tokenizer/vocab.txt", "a")
    (pipeline.path / "text_encoder").symlink_to(repo.path)
    needs_the_flag(pipeline, "config.json", subfolder="tokenizer")


def test_an_adapters_base(repo, tmp_path):
    adapter = Repo(tmp_path / "adapter").write("vocab.txt", "a")
    (adapter.path / "linked").symlink_to(repo.path)
    needs_the_flag(adapter.set("adapter_config.json", base_model_name_or_path="linked"), "config.json")
    move_and_link(repo.path / "config.json", tmp_path / "outside")
    needs_the_flag(adapter.set("adapter_config.json", base_model_name_or_path="../model"), "config.json")
    needs_the_flag(adapter, "config.json", base=str(repo))


def test_links_that_stay_inside_or_are_not_needed(repo, tmp_path):
    before = taken(repo)
    move_and_link(repo.path / "config.json", repo.path / "real/file")
    move_and_link(repo.path / "tokenizer.json", repo.path / ".git/annex/objects/file")
    (repo.path / "README.md").symlink_to(tmp_path)
    (repo.path / "real/loop").symlink_to(repo.path)
    (tmp_path / "alias").symlink_to(repo.path)
    assert taken(tmp_path / "alias") == before


def test_the_hub_cache_admits_only_its_own_blobs(repo, tmp_path):
    storage = tmp_path / "hub/models--org--name"
    snapshot = shutil.copytree(repo.path, storage / "snapshots/abc")
    move_and_link(snapshot / "config.json", storage / "blobs/1")
    move_and_link(snapshot / "tokenizer.json", storage / "blobs/2")
    move_and_link(storage / "blobs/2", tmp_path / "hub/blobs/ab/2")
    assert taken(snapshot) == taken(repo)
    move_and_link(storage / "blobs", tmp_path / "outside")
    needs_the_flag(snapshot, "config.json")


@pytest.mark.parametrize("command", ["encode", "diff", "vectors"])
def test_each_command_refuses_and_takes_the_flag(repo, tmp_path, command):
    move_and_link(repo.path / "config.json", tmp_path / "outside")
    repo.set("config.json", vocab_size=10**12)  # Refused as soon as it is read, which spares the test a load.
    arguments = [command, repo, *([] if command == "vectors" else [repo])]
    done = tokaudit(*arguments)
    assert (done.returncode, "--follow-symlinks" in done.stderr, "000,000" in done.stderr) == (2, True, False)
    assert "1,000,000,000,000" in tokaudit(*arguments, "--follow-symlinks").stderr
