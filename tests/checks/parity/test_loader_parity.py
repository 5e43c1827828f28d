import io
from contextlib import contextmanager
from functools import cache

import pytest
import transformers
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from support import tiny
from support.auditing import audit, kinds, run_check
from support.fixing import mend, mended
from support.overriding import overriding
from support.releases import needs_v5
from support.repo import Repo

PLAIN = "PreTrainedTokenizerFast"
CONFIG = "tokenizer_config.json"


def parity(repo, **options):
    return run_check("loader-parity", repo, **options)


def two_formats(path):
    """Loaded from tokenizer.json on every version: transformers 4 would convert tokenizer.model afresh."""
    return tiny.sentencepiece(path).set(CONFIG, tokenizer_class=PLAIN, add_prefix_space=None)


def swap(repo, one, other):
    with repo.edit("tokenizer.json") as file:
        vocab = file["model"]["vocab"]
        vocab[one], vocab[other] = vocab[other], vocab[one]
    return repo


def with_step(repo, step):
    with repo.edit("tokenizer.json") as file:
        file["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [step, file["pre_tokenizer"]]}
    return repo


@cache
def unigram_model():
    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter([*tiny.TEXT, "= == a== b== c== d== e= f== g==h"]), model_writer=model, vocab_size=150,
        hard_vocab_limit=False, character_coverage=1.0, normalization_rule_name="identity", add_dummy_prefix=False,
        remove_extra_whitespaces=False, num_threads=1, minloglevel=2,
    )  # fmt: skip
    proto = ModelProto.FromString(model.getvalue())
    for run in ("aaaaa", "aaa", "=====", "mm", "oooo"):  # A run can be cut in several orders, and rounding picks one.
        proto.pieces.add(piece=run, score=-3.1)
    return proto.SerializeToString()


def unigram(path, first=(), normalizer=None):
    """A Unigram model in both formats. The pieces `first` shift every id in tokenizer.json."""
    model = SentencePieceProcessor(model_proto=unigram_model())
    pieces = [(model.id_to_piece(id), round(model.get_score(id), 5)) for id in range(model.get_piece_size())]
    tokenizer = Tokenizer(models.Unigram([*((piece, 0.0) for piece in first), *pieces], unk_id=len(first)))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="never")
    if normalizer:
        tokenizer.normalizer = normalizer
    tokenizer.add_special_tokens([*first, "<unk>", "<s>", "</s>"])
    repo = Repo(path).write("spiece.model", unigram_model()).write("tokenizer.json", tokenizer.to_str())
    return repo.set(CONFIG, tokenizer_class=PLAIN, unk_token="<unk>")


@pytest.mark.parametrize("build", [tiny.byte_level, tiny.sentencepiece, tiny.wordpiece, tiny.coded])
def test_a_healthy_tokenizer_passes(tmp_path, build):
    result = parity(build(tmp_path), trust_remote_code=True)
    assert (result.status, result.findings) == ("pass", ())
    assert result.measures["compared_with"]


@needs_v5
def test_a_class_that_drops_a_step_is_an_error_and_the_fix_works(tmp_path):
    (found,) = parity(repo := dropped_step(tmp_path)).findings
    assert (found.kind, found.severity, found.location.file) == ("different-ids", "error", CONFIG)
    assert "GPT2Tokenizer drops the file's Digits step" in found.message
    assert len(found.witness.text) <= 4 and PLAIN in found.fix
    assert "transformers 5 lets the class replace the steps of tokenizer.json. 4.57.6 runs them" in found.message
    assert not parity(repo.set(CONFIG, tokenizer_class=PLAIN)).findings


def dropped_step(path):
    repo = with_step(tiny.byte_level(path), {"type": "Digits", "individual_digits": True})
    return repo.set(CONFIG, tokenizer_class="GPT2Tokenizer")


@needs_v5
def test_fix_names_the_plain_class_and_writes_down_the_old_defaults(tmp_path):
    repo = dropped_step(tmp_path).set("config.json", tokenizer_class="GPT2Tokenizer")
    assert mended(mend(repo, "loader-parity")) == {"different-ids"}
    config = repo.json(CONFIG)
    assert config["tokenizer_class"] == repo.json("config.json")["tokenizer_class"] == PLAIN
    assert (config["bos_token"], config["model_input_names"]) == ("<|endoftext|>", ["input_ids", "attention_mask"])


@needs_v5
def test_a_class_stays_where_a_processor_needs_it_or_only_edge_text_differs(tmp_path):
    (needed,) = parity(dropped_step(tmp_path / "needed").set(CONFIG, processor_class="WhisperProcessor")).findings
    repo = tiny.byte_level(tmp_path / "edge").set("tokenizer.json", normalizer={"type": "NFC"})
    (edge,) = parity(repo.set(CONFIG, tokenizer_class="GPT2Tokenizer")).findings
    assert [(each.severity, each.is_fixable) for each in (needed, edge)] == [("error", False), ("warning", False)]
    assert not needed.edits and edge.edits


def test_a_step_that_changes_no_ids_is_no_finding(tmp_path):
    repo = tiny.byte_level(tmp_path).set("tokenizer.json", normalizer={"type": "Sequence", "normalizers": []})
    assert not parity(repo.set(CONFIG, tokenizer_class="GPT2Tokenizer")).findings


def test_a_setting_that_overrides_the_file_is_named(tmp_path):
    (found,) = parity(tiny.wordpiece(tmp_path).set(CONFIG, do_lower_case=False)).findings
    assert found.severity == "error" and '"do_lower_case": true' in found.fix


@needs_v5
def test_edge_text_is_a_warning_until_the_chat_prompt_has_it(tmp_path):
    repo = tiny.byte_level(tmp_path).set("tokenizer.json", normalizer={"type": "NFC"})
    assert kinds(parity(repo.set(CONFIG, tokenizer_class="GPT2Tokenizer"))) == {"different-ids": "warning"}
    (found,) = parity(repo.set(CONFIG, chat_template=tiny.CHATML + "e\u0301")).findings
    assert found.severity == "error" and found.witness.text.startswith("<|im_start|>user")


@needs_v5
def test_one_cause_against_two_libraries_is_one_finding(tmp_path):
    (found,) = parity(tiny.sentencepiece(tmp_path).set(CONFIG, add_prefix_space=True)).findings
    assert found.severity == "error"
    assert "tokenizer.json" in found.message and "tokenizer.model" in found.message


@needs_v5
def test_a_declared_class_that_departs_alone_is_a_note(tmp_path):
    (found,) = parity(tiny.byte_level(tmp_path).set(CONFIG, tokenizer_class="LlamaTokenizer").set(
        "config.json", model_type="mistral"
    )).findings  # fmt: skip
    assert found.severity == "note" and "the declared LlamaTokenizer" in found.message


@needs_v5
def test_a_declared_class_that_cannot_load(tmp_path):
    repo = tiny.byte_level(tmp_path).set("config.json", model_type="mistral")
    assert kinds(parity(repo.set(CONFIG, tokenizer_class="MarianTokenizer"))) == {"declared-class-fails": "warning"}


def test_swapped_ids_are_found_once(tmp_path):
    (found,) = parity(swap(two_formats(tmp_path), "▁the", "▁and")).findings
    assert (found.kind, found.severity, set(found.subjects)) == ("moved-ids", "error", {"▁the", "▁and"})
    assert "tokenizer.model" in found.message and found.witness.text


def test_swapped_ids_that_no_text_produces_are_shown_decoded(tmp_path):
    (found,) = parity(swap(two_formats(tmp_path), "<0x65>", "<0x74>")).findings
    assert found.kind == "moved-ids" and len(set(found.witness.decoded.values())) == 2


def test_a_token_that_sentencepiece_lacks_is_left_out(tmp_path):
    repo = tiny.sentencepiece(tmp_path).set(CONFIG, chat_template=tiny.CHATML)
    for text in ("<|im_start|>", "<|im_end|>"):
        repo.add_token(text)
    result = parity(repo)
    assert not result.findings and result.measures["prompts"]


def test_a_marker_that_only_sentencepiece_keeps_whole_is_a_warning(tmp_path):
    repo = two_formats(tmp_path)
    proto = ModelProto.FromString((repo.path / "tokenizer.model").read_bytes())
    proto.pieces.add(piece="<hole>", type=ModelProto.SentencePiece.USER_DEFINED)
    (found,) = parity(repo.write("tokenizer.model", proto.SerializeToString())).findings
    assert (found.severity, found.witness.text) == ("warning", "<hole>") and "add_tokens" in found.fix
    repo.add_token("<hole>", special=False)
    assert not parity(repo).findings


def test_a_marker_that_is_added_already_is_not_to_be_added_again(tmp_path):
    with edit_model(repo := two_formats(tmp_path)) as proto:
        for text in ("<|turn|>", "<hole>"):
            proto.pieces.add(piece=text, type=ModelProto.SentencePiece.USER_DEFINED)
    repo.add_token("<|turn|>")
    (found,) = parity(repo).findings
    assert "that tok.get_added_vocab() lacks, such as <hole>" in found.fix


@contextmanager
def edit_model(repo):
    proto = ModelProto.FromString((repo.path / "tokenizer.model").read_bytes())
    yield proto
    repo.write("tokenizer.model", proto.SerializeToString())


def model_only(path, **settings):
    return tiny.sentencepiece(path).remove("tokenizer.json").set(CONFIG, **settings)


@needs_v5
def test_merges_by_id_are_named_with_their_release(tmp_path):
    repo = model_only(tmp_path)
    assert not parity(repo).findings
    with edit_model(repo) as proto:
        for each in proto.pieces:
            each.score = -each.score
    (found,) = parity(repo).findings
    assert found.severity == "error" and "by their scores. transformers 5" in found.message and "4.57.6" in found.fix


@needs_v5
def test_a_space_that_only_the_class_adds_is_mended_by_a_faithful_conversion(tmp_path):
    repo = model_only(tmp_path, add_prefix_space=None, legacy=True, chat_template="<s>{{ messages[0].content }}")
    both = ("loader-parity", "save-reload")
    ours, saved = (check.findings[0] for check in map(audit(repo, select=both).check, both))
    assert ours.severity == "error" and "only LlamaTokenizer puts a space" in ours.message and PLAIN in ours.fix
    assert saved.severity == "note" and "same cause as loader-parity" in saved.message
    repo.set(CONFIG, tokenizer_class=PLAIN, padding_side="left")
    transformers.AutoTokenizer.from_pretrained(repo.path).backend_tokenizer.save(str(repo.path / "tokenizer.json"))
    assert not audit(repo, select=both).findings


@needs_v5
def test_a_class_that_is_set_to_add_the_space_itself_may(tmp_path):
    assert not parity(model_only(tmp_path, add_prefix_space=True, legacy=False)).findings


@needs_v5
def test_fix_keeps_the_left_padding_of_the_old_class(tmp_path):
    repo = tiny.sentencepiece(tmp_path).remove("tokenizer.model")
    with repo.edit("tokenizer.json") as file:
        split = {"type": "Split", "pattern": {"String": "h"}, "behavior": "Isolated", "invert": False}
        file["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [file["pre_tokenizer"], split]}
    assert mended(mend(repo, "loader-parity")) == {"different-ids"}
    assert transformers.AutoTokenizer.from_pretrained(repo.path).padding_side == "left"


@needs_v5
def test_byte_fallback_that_a_unigram_class_drops_is_named(tmp_path):
    pieces = [("[UNK]", 0.0), ("▁", -1.0), *((f"<0x{byte:02X}>", 0.0) for byte in range(256))]
    tokenizer = Tokenizer(models.Unigram(pieces, unk_id=0, byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    repo = Repo(tmp_path).write("tokenizer.json", tokenizer.to_str()).set(CONFIG, tokenizer_class="DebertaV2Tokenizer")
    (found,) = parity(repo).findings
    assert found.severity == "error" and "drops the file's byte_fallback" in found.message


@needs_v5
def test_byte_fallback_that_a_subclass_drops_is_named_and_the_advice_works(tmp_path):
    repo = two_formats(tmp_path).remove("tokenizer.model")
    repo.set(CONFIG, tokenizer_class="Own", auto_map={"AutoTokenizer": [None, "tokenization_own.Own"]})
    source = f"from transformers import {PLAIN}\n\nclass Own({PLAIN}):\n    marker = '<image>'\n"
    init = "    def __init__(self, **kwargs):\n        super().__init__(**kwargs)\n"
    (found,) = parity(repo.write("tokenization_own.py", source + init)).findings
    assert found.severity == "error" and "changes byte_fallback" in found.message and "no __init__" in found.fix
    assert not parity(repo.write("tokenization_own.py", source)).findings


@needs_v5
@pytest.mark.parametrize(("old", "level"), [("\x85", "note"), ("\u00a0", "error")])
def test_a_dropped_step_is_a_note_where_nobody_types_what_it_changes(tmp_path, old, level):
    step = {"type": "Replace", "pattern": {"String": old}, "content": " "}
    repo = tiny.byte_level(tmp_path).set("tokenizer.json", normalizer=step)
    assert kinds(parity(repo.set(CONFIG, tokenizer_class="GPT2Tokenizer"))) == {"different-ids": level}


@pytest.mark.parametrize(("form", "level"), [("NFC", "warning"), ("NFKC", "error")])
def test_a_normalizer_that_only_one_file_has_is_graded_by_what_people_type(tmp_path, form, level):
    (found,) = parity(two_formats(tmp_path).set("tokenizer.json", normalizer={"type": form})).findings
    assert found.severity == level and "afresh" in found.fix


@needs_v5
def test_a_class_that_departs_from_two_files_in_two_ways_is_one_finding(tmp_path):
    repo = tiny.sentencepiece(tmp_path).set(CONFIG, add_prefix_space=True)
    repo.set("tokenizer.json", normalizer={"type": "Replace", "pattern": {"Regex": "^(?=T)"}, "content": "▁"})
    assert [each.severity for each in parity(repo).findings] == ["error", "note"]


def test_unk_may_move_where_bytes_stand_in_for_it(tmp_path):
    repo = two_formats(tmp_path)
    with edit_model(repo) as proto:
        proto.pieces.add(piece="<SEP>", type=ModelProto.SentencePiece.CONTROL)
    with repo.edit("tokenizer.json") as file:
        vocab = file["model"]["vocab"]
        vocab["<pad>"], vocab["<unk>"] = 0, len(vocab)
        file["added_tokens"][0]["id"] = vocab["<unk>"]
    assert kinds(parity(repo.set(CONFIG, added_tokens_decoder={}))) == {"moved-ids": "note"}


@pytest.mark.parametrize(("form", "found"), [("NFC", {}), ("NFKC", {"different-ids": "error"})])
def test_a_class_may_compose_text_for_its_ranks(tmp_path, form, found):
    method = f"""
    def _tokenize(self, text):
        import unicodedata
        return super()._tokenize(unicodedata.normalize({form!r}, text))
    """
    assert kinds(parity(overriding(tmp_path, method))) == found


def test_a_constant_offset_is_fine_and_a_tie_is_a_note(tmp_path):
    assert kinds(parity(unigram(tmp_path, first=["<pad>"]))) == {"unigram-tie": "note"}


def test_lower_casing_is_an_error_unless_the_config_asks_for_it(tmp_path):
    repo = unigram(tmp_path, normalizer=normalizers.Lowercase())
    assert kinds(parity(repo))["different-ids"] == "error"
    assert "different-ids" not in kinds(parity(repo.set(CONFIG, do_lower_case=True)))


def test_a_class_that_departs_from_its_ranks(tmp_path):
    repo = tiny.coded(tmp_path).append(
        tiny.CODE,
        "\n\n_plain = TinyTokenizer._tokenize\n"
        "TinyTokenizer._tokenize = lambda self, text: _plain(self, text.replace('\\t', ' '))\n",
    )
    (found,) = parity(repo, trust_remote_code=True).findings
    assert found.severity == "error" and "\t" in found.witness.text and found.location.file == tiny.CODE


def test_a_call_that_departs_from_encode_as_well_is_left_to_path_agreement(tmp_path):
    methods = """
    def __call__(self, text, **kwargs):
        return super().__call__(text.lower() if isinstance(text, str) else [each.lower() for each in text], **kwargs)
    """
    result = audit(overriding(tmp_path, methods), select=("loader-parity", "path-agreement"))
    assert kinds(result) == {"encode-vs-call": "error", "different-ids": "note"}


def test_dropout_is_no_disagreement(tmp_path):
    with (repo := tiny.byte_level(tmp_path)).edit("tokenizer.json") as file:
        file["model"]["dropout"] = 0.5
    result = parity(repo)
    assert result.status == "blocked" and "dropout" in result.reason


def test_with_one_loader_there_is_nothing_to_compare(tmp_path):
    assert parity(tiny.wordpiece(tmp_path).remove("tokenizer.json")).status == "skip"


@needs_v5
def test_loaders_are_compared_on_decoding(tmp_path):
    repo = tiny.byte_level(tmp_path).set(CONFIG, tokenizer_class="GPT2Tokenizer")
    assert not parity(repo).findings
    found = parity(repo.set("tokenizer.json", decoder=None)).findings
    assert [(each.kind, each.severity) for each in found] == [("different-text", "error")]
    assert "tokenizer.json (read by tokenizers) does not give ordinary text back" in found[0].message
