import hashlib
import json
import os
import tempfile

import numpy as np
import pytest
from safetensors.numpy import save

from support.mock_hub import safetensors_header
from tokaudit.core.errors import Unavailable
from tokaudit.core.options import Options
from tokaudit.source.snapshot.model import Tensor
from tokaudit.source.snapshot.take import take_snapshot
from tokaudit.source.target.spec import parse_target

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
TABLE = safetensors_header({"model.embed_tokens.weight": (9, 4)})
INDEX = "model.safetensors.index.json"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "target").mkdir()
    return tmp_path / "target"


def take(folder, files, **options):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return take_snapshot(parse_target(str(folder), Options(**options)), Options(**options))


def test_copies_tokenizer_files_only_and_cleans_up(folder):
    wanted = ["additional_chat_templates/tools.jinja", "config.json", "source.spm", "spiece.model", "vocab.txt"]
    others = ["README.md", "checkpoint-1/tokenizer.json", "modeling.py", "vocab_head.safetensors"]
    (folder / "vocab.txt").symlink_to("README.md")
    with take(folder, dict.fromkeys([*wanted, *others, ".git/HEAD"], "x")) as snapshot:
        assert list(snapshot.hashes.items()) == [(name, hashlib.sha256(b"x").hexdigest()) for name in wanted]
        assert snapshot.unread == tuple(others)
        assert list(snapshot.root.iterdir()) == [snapshot.root / "model"]
        assert not (snapshot.folder / "vocab.txt").is_symlink()
    assert not snapshot.root.exists()


@pytest.mark.parametrize(
    "config",
    [
        {"tokenizer_config.json": '{"auto_map": {"AutoTokenizer": [null, "tok.T"], "AutoModel": "modeling.M"}}'},
        {"tokenizer_config.json": '{"auto_map": ["org/name--tok.T", 7]}'},
        {"config.json": '{"auto_map": {"AutoTokenizer": "tok.T", "AutoModelForCausalLM": "modeling.M"}}'},
    ],
)
def test_copies_what_the_tokenizer_code_needs(folder, config):
    needed = {
        "tok.py": "import os, sibling\nfrom .pkg import part\nos.path.join('data', 'ranks.tsv'), 'weights.bin'",
        "sibling.py": "def late():\n    importlib.import_module('.dynamic', __package__)",
        "dynamic.py": "import tok",
        "pkg/__init__.py": "",
        "pkg/part.py": "from ..broken import x\nfrom . import inner",
        "pkg/inner.py": "",
        "broken.py": "from .last import x\ndef (",
        "last.py": "\0",
        "data/ranks.tsv": "",
    }
    others = ["modeling.py", "old/ranks.tsv", "pkg/unused.py", "weights.bin"]
    with take(folder, config | needed | dict.fromkeys(others, ""), offline=True) as snapshot:
        assert set(snapshot.hashes) == {*config, *needed}


@pytest.mark.parametrize("text", ["{}", "{", POINTER, "[" * 100, '{"auto_map": 3}', b"\xff"], ids=range(6))
def test_a_broken_tokenizer_is_still_a_snapshot(folder, text):
    with take(folder, {"tokenizer_config.json": text}) as snapshot:
        assert list(snapshot.hashes) == ["tokenizer_config.json"]


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({"config.json": "{}"}, {}, "no tokenizer in"),
        ({"adapter_config.json": "{}"}, {}, "base model"),
        ({"a/b/vocab.json": ""}, {"subfolder": "a"}, "--subfolder a/b"),
        ({"vocab.json": ""}, {"subfolder": "a"}, "no such folder"),
    ],
)
def test_no_tokenizer(folder, files, options, message, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(Unavailable, match=message), take(folder, files, **options):
        pass
    assert list(tmp_path.iterdir()) == [folder]


def make_huge(path):
    path.touch()
    os.truncate(path, 2**30)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (os.mkfifo, "not a regular file"),
        (lambda path: path.symlink_to(os.devnull), "not a regular file"),
        (lambda path: path.symlink_to("gone"), "does not exist"),
        (lambda path: path.symlink_to(path), "could not be copied"),
        (make_huge, "1,073,741,824 bytes"),
    ],
)
def test_a_file_that_cannot_be_copied(folder, make, message):
    make(folder / "tokenizer.json")
    with pytest.raises(Unavailable, match=message), take(folder, {}):
        pass


def test_odd_files_that_are_not_needed_stop_nothing(folder):
    os.mkfifo(folder / "pytorch_model.bin")
    os.mkfifo(folder / INDEX)
    make_huge(folder / "weights.model")
    with take(folder, {"vocab.txt": ""}) as snapshot:
        assert (list(snapshot.hashes), snapshot.tensors) == (["vocab.txt"], {})


def test_tables_come_from_a_real_safetensors_file(folder):
    tables = {"wte.weight": (9, 4), "wpe.weight": (5, 4), "lm_head.weight": (9, 4)}
    others = {"audio_tower.embed_tokens.weight": (3, 4), "h.0.output.weight": (4, 4), "shared.weight": (9,)}
    weights = save({name: np.zeros(shape) for name, shape in (tables | others).items()}, {"format": "pt"})
    with take(folder, {"vocab.txt": "", "model.safetensors": weights}) as snapshot:
        assert snapshot.tensors == {name: Tensor(shape, "model.safetensors") for name, shape in tables.items()}


@pytest.mark.parametrize(
    ("file", "others"),
    [
        ("b.safetensors", {INDEX: json.dumps({"weight_map": {"model.embed_tokens.weight": "b.safetensors"}})}),
        ("model-2-of-3.safetensors", {INDEX: POINTER, "model-1-of-3.safetensors": "", "model-3-of-3.safetensors": ""}),
        ("model.fp16.safetensors", {"model.safetensors": POINTER}),
    ],
)
def test_shards_and_variants(folder, file, others):
    decoy = {"a.safetensors": safetensors_header({"wte.weight": (1, 4)})}
    with take(folder, {"vocab.txt": "", file: TABLE} | others | decoy) as snapshot:
        assert snapshot.tensors == {"model.embed_tokens.weight": Tensor((9, 4), file)}


@pytest.mark.parametrize("weights", [POINTER, "", TABLE[:-5], safetensors_header({"wte.weight": ("9", 4)})])
def test_unreadable_weights_give_no_tables(folder, weights):
    with take(folder, {"vocab.txt": "", "model.safetensors": weights}) as snapshot:
        assert snapshot.tensors == {}


def test_an_index_cannot_name_a_file_outside_the_target(folder, tmp_path):
    (tmp_path / "x.safetensors").write_bytes(TABLE)
    index = json.dumps({"weight_map": {"model.embed_tokens.weight": "../x.safetensors"}})
    with take(folder, {"vocab.txt": "", "a.safetensors": "", INDEX: index}) as snapshot:
        assert snapshot.tensors == {}


def test_an_edited_copy_leaves_the_original_alone(folder):
    with take(folder, {"vocab.txt": "a", "merges.txt": "b", "config.json": "c"}) as snapshot:
        with snapshot.edited({"vocab.txt": b"", "merges.txt": None, "new/file": b"d"}) as copy:
            assert {name: (copy.folder / name).read_text() for name in copy.hashes} == {
                "config.json": "c",
                "new/file": "d",
                "vocab.txt": "",
            }
            assert not (copy.folder / "merges.txt").exists()
            assert copy.hashes["vocab.txt"] != snapshot.hashes["vocab.txt"]
        assert not copy.root.exists()
        assert (snapshot.folder / "vocab.txt").read_text() == "a"
        with pytest.raises(ValueError, match="outside"), snapshot.edited({"../x": b""}):
            pass
