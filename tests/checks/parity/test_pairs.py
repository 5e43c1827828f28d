import base64
import importlib.util
import json
import os
from dataclasses import replace

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from support import tiny
from support.auditing import kinds, run_check
from support.faulty_server import FaultyMistralServer
from support.repo import Repo
from tokaudit import Traits, byte_spelling
from tokaudit.programs.worker.runtimes import RUNTIMES

PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
CONTROLS = ["<unk>", "<s>", "</s>", "[INST]", "[/INST]"]
TOKENS = [*(bytes([byte]) for byte in range(256)), b"th", b"12"]


needs_mistral = pytest.mark.skipif(
    not importlib.util.find_spec("mistral_common") and not os.environ.get("CI"), reason="It needs the mistral extra."
)


def with_tekken(tmp_path, pattern=PATTERN):
    pieces = [*CONTROLS, *map(byte_spelling, TOKENS)]
    fast = Tokenizer(models.BPE({piece: id for id, piece in enumerate(pieces)}, [("t", "h"), ("1", "2")]))
    fast.pre_tokenizer, fast.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    fast.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    fast.add_special_tokens(CONTROLS)
    fast.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')
    sizes = {"num_vocab_tokens": len(TOKENS), "default_vocab_size": len(pieces), "default_num_special_tokens": 5}
    tekken = {
        "config": {"pattern": pattern, "version": "v7", **sizes},
        "vocab": [
            {"rank": rank, "token_bytes": base64.b64encode(raw).decode(), "token_str": None}
            for rank, raw in enumerate(TOKENS)
        ],
        "special_tokens": [{"rank": rank, "token_str": text, "is_control": True} for rank, text in enumerate(CONTROLS)],
    }
    (tmp_path / "tekken.json").write_text(json.dumps(tekken))
    return Repo(tmp_path).set("tokenizer_config.json", bos_token="<s>", eos_token="</s>", add_bos_token=True)


@needs_mistral
@pytest.mark.parametrize(
    ("pattern", "found"), [(PATTERN, {}), (PATTERN.replace(r" ?\p{N}+", r"\p{N}"), {"different-ids": "error"})]
)
def test_tekken_is_compared_on_text_that_spells_no_control_token(tmp_path, pattern, found):
    result = run_check("loader-parity", with_tekken(tmp_path, pattern))
    assert "mistral-common" in result.measures["compared_with"] and kinds(result) == found


def served(repo, mock):
    with mock:
        result = run_check("server-parity", repo, server=mock.url)
    return {kind: level for kind, level in kinds(result).items() if level != "note"}, result.measures["not_tested"]


@needs_mistral
@pytest.mark.parametrize("skips_special", [False, True])
def test_vllm_on_mistral_common_reads_no_control_token_in_text(tmp_path, skips_special):
    repo = with_tekken(tmp_path).set("tokenizer_config.json", chat_template="<s>[INST]{{ messages[0].content }}[/INST]")
    faults, untested = served(repo, FaultyMistralServer(tmp_path / "tekken.json", skips_special))
    assert faults == {} and "control tokens in text" in untested and ("control ids" in untested) == skips_special


@needs_mistral
def test_its_moved_control_ids_are_still_found(tmp_path):
    stale = with_tekken(tmp_path).json("tekken.json")
    stale["special_tokens"][3]["token_str"], stale["special_tokens"][4]["token_str"] = "[/INST]", "[INST]"
    file = Repo(tmp_path / "stale").write("tekken.json", stale).path / "tekken.json"
    mock = FaultyMistralServer(file)
    file.unlink()
    assert served(Repo(tmp_path), mock)[0] == {"control-ids": "error"}


@needs_mistral
def test_without_a_mistral_file_a_server_must_read_control_tokens(tmp_path):
    mock = FaultyMistralServer(with_tekken(tmp_path).path / "tekken.json")
    assert served(Repo(tmp_path).remove("tekken.json"), mock)[0]["control-ids"] == "error"


UNUSUAL = {"reads_controls": False, "knows_added": False, "renumbered": True, "is_conversion": True}


def with_traits(monkeypatch, name, **traits):
    monkeypatch.setitem(RUNTIMES, name, replace(RUNTIMES[name], traits=Traits(**traits)))


@pytest.mark.parametrize("traits", [{}, *({key: value} for key, value in UNUSUAL.items()), UNUSUAL], ids=str)
def test_any_traits_pass_a_healthy_tokenizer_and_fail_a_broken_one(tmp_path, monkeypatch, traits):
    with_traits(monkeypatch, "tokenizers", **traits)
    assert run_check("loader-parity", tiny.byte_level(tmp_path / "healthy")).status == "pass"
    broken = tiny.wordpiece(tmp_path / "broken").set("tokenizer_config.json", do_lower_case=False)
    (found,) = run_check("loader-parity", broken).findings
    assert (found.kind, found.severity) == ("different-ids", "error") and "delete tokenizer.json" not in found.fix


@pytest.mark.parametrize(("reads_controls", "found"), [(True, {"different-ids": "warning"}), (False, {})])
def test_a_library_that_splits_control_tokens_is_blamed_unless_it_says_so(tmp_path, monkeypatch, reads_controls, found):
    with_traits(monkeypatch, "sentencepiece", reads_controls=reads_controls)
    assert kinds(run_check("loader-parity", tiny.sentencepiece(tmp_path))) == found


def test_a_conversion_in_another_format_is_to_be_made_again(tmp_path, monkeypatch):
    with_traits(monkeypatch, "sentencepiece", reads_controls=False, is_conversion=True)
    repo = tiny.sentencepiece(tmp_path)
    repo.set("tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast", add_prefix_space=None)
    with repo.edit("tokenizer.json") as file:
        ids = file["model"]["vocab"]
        ids["▁the"], ids["▁and"] = ids["▁and"], ids["▁the"]
    (found,) = run_check("loader-parity", repo).findings
    assert found.kind == "moved-ids" and found.fix.startswith("Convert the model to tokenizer.model again")
