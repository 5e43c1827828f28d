"""Classes that take more than text, decode in their own way, or keep their own table of ids."""

import string

import pytest
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

from support import tiny
from support.auditing import audit, kinds, run_check
from support.overriding import overriding
from support.releases import needs_v5
from support.repo import Repo

CONFIG = "tokenizer_config.json"


def ctc(path, *listed):
    pieces = [*string.ascii_lowercase, "<sil>", "<spn>", *listed]
    repo = Repo(path).write("vocab.json", {piece: id for id, piece in enumerate(pieces, 1)})
    roles = {"unk_token": "[UNK]", "pad_token": "[PAD]", "bos_token": "<s>", "eos_token": "</s>"}
    return repo.set(CONFIG, tokenizer_class="Wav2Vec2CTCTokenizer", word_delimiter_token="|", **roles)


def document(path, name="LayoutLMv2Tokenizer"):
    repo = tiny.wordpiece(path).set("config.json", model_type="layoutlmv2")
    return repo.set(CONFIG, tokenizer_class=name)


@needs_v5
def test_words_are_given_boxes(tmp_path):
    result = run_check("path-agreement", document(tmp_path))
    assert result.status == "pass" and result.measures["texts"]


@needs_v5
def test_a_snippet_gives_boxes_too(tmp_path):
    with (repo := document(tmp_path)).edit("tokenizer.json") as file:
        file["normalizer"]["lowercase"] = False
    (finding,) = run_check("loader-parity", repo).findings
    assert "boxes=[[0, 0, 0, 0]]" in finding.reproduce and "PreTrainedTokenizerFast" not in finding.fix


@pytest.mark.parametrize(("parameter", "status"), [("table", "skip"), ("text", "fail")])
def test_only_a_class_for_tables_may_refuse_text(tmp_path, parameter, status):
    methods = f"""
    def __call__(self, {parameter}, **keywords):
        raise ValueError("not a table")
    """
    result = run_check("path-agreement", overriding(tmp_path, methods))
    assert result.status == status and (status == "fail" or "`table`" in result.reason)


def test_a_lacking_character_is_one_crash(tmp_path):
    (finding,) = run_check("path-agreement", ctc(tmp_path)).findings
    assert finding.severity == "error" and "no unknown token" in finding.message


def test_a_crash_gives_way_to_the_missing_unk(tmp_path):
    repo = tiny.wordpiece(tmp_path).remove("tokenizer.json").replace("vocab.txt", "[UNK]\n", "[unused]\n")
    with repo.edit(CONFIG) as config:
        del config["added_tokens_decoder"]
    found = kinds(audit(repo, select=("path-agreement", "vocabulary")))
    assert (found["missing-unk"], found["crash:Exception"]) == ("error", "note")


@pytest.mark.parametrize(("second", "count"), [("7", 1), ("3", 2)])
def test_crashes_on_one_input_are_one_finding(tmp_path, second, count):
    methods = f"""
    def encode(self, text, **keywords):
        if "7" in text:
            raise OverflowError("seven")
        return super().encode(text, **keywords)

    def __call__(self, text, **keywords):
        if isinstance(text, str) and "{second}" in text:
            raise IndexError("a digit")
        return super().__call__(text, **keywords)
    """
    found = kinds(run_check("path-agreement", overriding(tmp_path, methods)))
    assert sum(kind.startswith("crash") for kind in found) == count


@needs_v5
def test_made_up_tokens_may_move_in_a_save(tmp_path):
    result = audit(ctc(tmp_path), select=("save-reload", "token-ids"))
    found = kinds(result)
    assert (found["moved-ids"], found["different-ids"], found["unknown-special-token"]) == ("note", "note", "warning")
    assert not any("PreTrainedTokenizerFast" in finding.fix for finding in result.findings)


@pytest.mark.parametrize(("extra", "found"), [("ĝ", {"different-ids": "note"}), ("", {})])
def test_a_class_may_know_more_than_sentencepiece(tmp_path, extra, found):
    repo = Repo(tmp_path).set(CONFIG, tokenizer_class="M2M100Tokenizer")
    with (tmp_path / "sentencepiece.bpe.model").open("wb") as file:
        texts = iter(["the quick brown fox jumps over the lazy dog"] * 9)
        SentencePieceTrainer.train(
            sentence_iterator=texts, model_writer=file, vocab_size=40, model_type="bpe", minloglevel=2
        )
    model = SentencePieceProcessor(model_file=file.name)
    own = sorted({model.id_to_piece(id) for id in range(3, 40)})
    repo.write("vocab.json", {piece: id for id, piece in enumerate(["<s>", "<pad>", "</s>", "<unk>", *extra, *own])})
    result = run_check("loader-parity", repo)
    assert result.status == "pass" and kinds(result) == found


@needs_v5
def test_dropout_that_the_class_ignores_blocks_nothing(tmp_path):
    with (repo := tiny.sentencepiece(tmp_path)).edit("tokenizer.json") as file:
        file["model"]["dropout"] = 0.5
    result = audit(repo, select=("loader-parity", "saved-state"))
    parity = result.check("loader-parity")
    assert "dropout" in kinds(result) and parity.status == "pass"
    assert "sentencepiece" in parity.measures["compared_with"] and "tokenizers" not in parity.measures["compared_with"]
    assert any("dropout" in each for each in parity.caveats)
