"""Targets that a native library reads alone get whole audits, and every finding's snippet is run."""

import base64
import importlib.util
import os
import re
import shutil
from pathlib import Path

import pytest

from support import tiny
from support.auditing import audit, kinds, run_check
from support.repo import Repo
from tokaudit import Options
from tokaudit.commands.encode import encode
from tokaudit.programs.engine import Engine
from tokaudit.programs.failure import LoadFailure
from tokaudit.testing import run_audit

PATTERN = r"'s|'t| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
ALIEN = re.compile(r"tokenizer_config|tokenizer_class|AutoTokenizer|generation_config")


def require(module):
    if not (spec := importlib.util.find_spec(module)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{module} is not installed.")
    return Path(spec.origin).parent


def only(repo, *kept):
    for path in list(repo.path.iterdir()):
        if path.name not in kept:
            path.unlink()
    return repo


def tekken(repo, ranks=None):
    """The tiny byte-level vocabulary after 20 control tokens. Tekken wants the bytes first, in order."""
    merged = [raw for raw, _ in sorted(tiny._byte_level_ranks().items(), key=lambda row: row[1]) if len(raw) > 1]
    tokens = [*(bytes([byte]) for byte in range(256)), *merged]
    vocab = [
        {"rank": n, "token_bytes": base64.b64encode(raw).decode(), "token_str": None} for n, raw in enumerate(tokens)
    ]
    sizes = {"num_vocab_tokens": len(vocab), "default_vocab_size": len(vocab) + 20, "default_num_special_tokens": 20}
    return repo.write("tekken.json", {"config": {"pattern": PATTERN, "version": "v3", **sizes}, "vocab": vocab})


def assert_sound(result, library):
    assert result.environment["paths"][0] == library
    assert {check.id: check.reason for check in result.checks if check.status not in ("pass", "skip")} == {}
    assert all(check.reason for check in result.checks if check.status == "skip")
    assert [each.message for each in result.findings if ALIEN.search(each.message + each.fix)] == []
    for id in ("load", "decode-coverage", "special-minting", "text-roundtrip", "stream-decode", "determinism"):
        assert result.check(id).status == "pass"


@pytest.fixture
def without_mistral(monkeypatch):
    """The worker's answer where the import fails."""
    load = Engine._load
    absent = LoadFailure("ModuleNotFoundError: No module named 'mistral_common'", ("mistral_common",))
    monkeypatch.setattr(
        Engine, "_load", lambda self, again=True: absent if self.library == "mistral-common" else load(self, again)
    )


@pytest.fixture
def gguf_files():
    require("xllamacpp"), require("gguf")
    from support import gguf_files

    return gguf_files


@pytest.mark.parametrize("family", ["byte_level", "sentencepiece"])
def test_a_gguf_file(tmp_path, gguf_files, family):
    result = audit(gguf_files.write(tmp_path / "m.gguf", getattr(gguf_files, family)()))
    assert_sound(result, "llama.cpp")
    assert not [each.fix for each in result.findings if ".json" in each.fix]
    if family == "byte_level":
        assert result.check("chat-template").status == result.check("stop-tokens").status == "pass"
        assert kinds(result)["chat-minting"] == "note"


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        ("<|im_start|>", "<|im_begin|>", "marker-not-token"),
        (" + message['content']", "", "message-dropped"),
        ("{% endfor %}", "", "syntax"),
        ("<|im_end|>", "<|im_start|>", "turn-end-not-a-stop"),
    ],
)
def test_a_fault_in_a_gguf_template(tmp_path, gguf_files, old, new, kind):
    metadata = gguf_files.byte_level() | {"tokenizer.chat_template": tiny.CHATML.replace(old, new)}
    result = audit(gguf_files.write(tmp_path / "m.gguf", metadata), select=("chat-template", "stop-tokens"))
    assert kinds(result)[kind] == "error"
    assert not [each.fix for each in result.findings if ".json" in each.fix]


def test_llama_cpps_own_loss_of_korean_is_no_error_of_the_file(shared, gguf_files):
    found = kinds(run_check("text-roundtrip", shared / "gguf" / "ggml-vocab-bert-bge.gguf"))
    assert found == {"syllables-cut": "note", "text-unknown": "note"}


def test_a_tiktoken_encoding_with_gaps_and_an_alias(monkeypatch):
    import tiktoken

    special = {"<|endoftext|>": 401, "<|endofprompt|>": 410, "<|reserved_410|>": 410}
    encoding = tiktoken.Encoding(
        "r50k_base", pat_str=PATTERN, mergeable_ranks=tiny._byte_level_ranks(), special_tokens=special
    )
    monkeypatch.setitem(tiktoken.registry.ENCODINGS, "r50k_base", encoding)
    result = run_audit("tiktoken:r50k_base")
    assert_sound(result, "tiktoken")
    assert [each.message for each in result.findings if each.severity != "note"] == []
    assert result.check("special-minting").measures["mintable_when_split"] == 0
    assert "raw-minting" in kinds(result)


def test_tokenizer_json_alone(tmp_path):
    result = audit(only(tiny.byte_level(tmp_path), "tokenizer.json"))
    assert_sound(result, "tokenizers")
    measures = result.check("special-minting").measures
    assert (measures["mintable"], measures["mintable_when_split"]) == ({"tokenizers": 3}, 0)


def test_a_fault_in_tokenizer_json_alone_is_found(tmp_path):
    repo = only(tiny.byte_level(tmp_path), "tokenizer.json")
    rewrite = {"type": "Replace", "pattern": {"String": "e t"}, "content": "E"}
    repo.set(
        "tokenizer.json", decoder={"type": "Sequence", "decoders": [repo.json("tokenizer.json")["decoder"], rewrite]}
    )
    found = kinds(audit(repo, select=("text-roundtrip", "stream-decode", "id-range"), vocab_size=300))
    assert found["text-changed"] == found["past-table"] == "error"
    assert found.keys() & {"stream-fails", "stream-differs"}


def test_a_refused_sole_file_is_named(tmp_path):
    repo = only(tiny.byte_level(tmp_path), "tokenizer.json").set("tokenizer.json", decoder={"type": "Nothing"})
    assert kinds(run_check("load", repo)) == {"file-rejected": "error"}


def test_a_config_that_names_the_model_keeps_autotokenizer(tmp_path):
    repo = only(tiny.byte_level(tmp_path), "tokenizer.json", "config.json")
    assert audit(repo, select=("load",)).environment["paths"][0] == "encode"


def test_sentencepiece_alone(tmp_path):
    repo = only(tiny.sentencepiece(tmp_path), "tokenizer.model")
    assert_sound(audit(repo), "sentencepiece")
    assert list(encode(str(repo), "Hello", Options()).witness.results) == ["sentencepiece"]


def test_tekken_alone(tmp_path):
    require("mistral_common")
    result = audit(tekken(Repo(tmp_path)))
    assert_sound(result, "mistral-common")
    assert result.check("special-minting").measures["mintable"] == {"mistral-common": 0}


def test_a_tekken_pattern_that_loses_text_is_an_error(tmp_path):
    require("mistral_common")
    with (repo := tekken(Repo(tmp_path))).edit("tekken.json") as data:
        data["config"]["pattern"] = r" ?\p{L}+|\s+"
    assert kinds(run_check("text-roundtrip", repo)) == {"text-changed": "error"}


def test_mistrals_own_sentencepiece_file(tmp_path):
    (source,) = (require("mistral_common") / "data").glob("*.model.v3")
    shutil.copyfile(source, tmp_path / "tokenizer.model.v3")
    assert_sound(audit(tmp_path), "mistral-common")


def test_tekken_beside_a_repository_is_compared(tmp_path):
    require("mistral_common")
    repo = tekken(tiny.byte_level(tmp_path)).set("config.json", model_type="mistral")
    result = audit(repo, select=("loader-parity",))
    assert "Mistral" not in result.environment["tokenizer_class"]
    assert kinds(result)["moved-ids"] == "error"


def test_without_the_extra_a_sole_tekken_file_is_blocked(tmp_path, without_mistral):
    result = run_check("load", tekken(Repo(tmp_path)))
    assert result.status == "blocked"
    assert 'pip install "tokaudit[mistral]"' in result.reason


def test_without_the_extra_a_repository_passes_and_says_what_was_left_out(tmp_path, without_mistral):
    result = audit(tekken(tiny.byte_level(tmp_path)), select=("load", "loader-parity"))
    assert result.verdict == "pass"
    assert kinds(result) == {"not-compared": "note"}
