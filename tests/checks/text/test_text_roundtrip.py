import pytest

from support import tiny
from support.auditing import kinds, run_check
from support.fixing import mend, mended

GENERATION = "generation_config.json"


def replacing(repo, old, new):
    return repo.set("tokenizer.json", normalizer={"type": "Replace", "pattern": {"Regex": old}, "content": new})


@pytest.mark.parametrize("build", [tiny.byte_level, tiny.coded, tiny.sentencepiece, tiny.wordpiece])
def test_healthy_families_pass(tmp_path, build):
    assert set(kinds(run_check("text-roundtrip", build(tmp_path))).values()) <= {"note"}


def test_an_unknown_token_is_a_note(tmp_path):
    assert kinds(run_check("text-roundtrip", tiny.wordpiece(tmp_path))) == {"text-unknown": "note"}


@pytest.mark.parametrize(
    ("old", "new", "severity"), [(" +", " ", "error"), ("ё", "", "error"), ("\x07", "", "warning")]
)
def test_a_normalizer_that_loses_text(tmp_path, old, new, severity):
    (found,) = run_check("text-roundtrip", replacing(tiny.byte_level(tmp_path), old, new)).findings
    assert (found.kind, found.severity, found.subjects[0]) == ("text-changed", severity, "normalizer")


def test_deep_finds_one_scalar_among_all(tmp_path):
    (found,) = run_check("text-roundtrip", replacing(tiny.byte_level(tmp_path), "\U000f1234", ""), deep=True).findings
    assert found.subjects == ("normalizer", "U+F1234")


@pytest.mark.parametrize(("step", "expected"), [("NFC", {"text-normalized": "note"}), ("Lowercase", {})])
def test_declared_folding_is_no_damage(tmp_path, step, expected):
    repo = tiny.byte_level(tmp_path).set("tokenizer.json", normalizer={"type": step})
    assert kinds(run_check("text-roundtrip", repo)) == expected


@pytest.mark.parametrize("static", [False, True])
def test_an_added_token_that_is_read_as_bytes(tmp_path, static):
    repo = tiny.byte_level(tmp_path)
    for text in ("Zürich", "Zurich", "Москва"):
        repo.add_token(text, special=False)
    (found,) = run_check("text-roundtrip", repo, static=static).findings
    assert (found.kind, found.severity, found.subjects) == ("added-token-garbled", "error", ("Zürich",))


def test_a_garbled_token_is_mended_in_the_decoder_and_keeps_its_id(tmp_path):
    repo = tiny.byte_level(tmp_path)
    for text in ("Zürich", "café"):
        repo.add_token(text, special=False)
    assert mended(mend(repo, "text-roundtrip")) == {"added-token-garbled"}
    assert run_check("text-roundtrip", repo).findings == run_check("text-roundtrip", repo, static=True).findings == ()


@pytest.mark.parametrize(
    ("text", "special", "head", "severity"),
    [
        ("<|für|>", True, "LlamaForCausalLM", "warning"),
        ("Ġzzz", False, "LlamaForCausalLM", "warning"),
        ("Zürich", False, "BertForMaskedLM", "note"),
        ("ü", False, "BertForMaskedLM", "error"),  # It takes the id of the byte FC.
    ],
)
def test_a_garbled_token_is_as_grave_as_its_use(tmp_path, text, special, head, severity):
    repo = tiny.byte_level(tmp_path).set("config.json", architectures=[head])
    repo.add_token(text, special=special)
    assert kinds(run_check("text-roundtrip", repo)) == {"added-token-garbled": severity}


def test_an_encoders_loss_does_not_hide_behind_its_decoder(tmp_path):
    repo = tiny.byte_level(tmp_path).set("tokenizer.json", decoder=None)
    assert kinds(
        run_check("text-roundtrip", repo.set("config.json", architectures=["BertModel"]).remove(GENERATION))
    ) == {"text-changed": "note"}
    (found,) = run_check("text-roundtrip", replacing(repo, "ё", "")).findings
    assert (found.severity, found.witness.text) == ("error", "ё")


def test_a_class_that_normalizes(tmp_path):
    normalized = "encode_ordinary(__import__('unicodedata').normalize('NFC', text))"
    repo = tiny.coded(tmp_path).replace(tiny.CODE, "encode_ordinary(text)", normalized)
    assert kinds(run_check("text-roundtrip", repo)) == {"text-normalized": "note"}


@pytest.mark.parametrize(
    ("marks", "expected"), [(".,?!", {"clean-up-forced": "warning"}), (",", {"text-changed": "error"})]
)
def test_a_class_that_always_cleans_up_spaces(tmp_path, marks, expected):
    decoded = '.decode(errors="replace")'
    cleaned = decoded + "".join(f".replace(' {mark}', '{mark}')" for mark in marks)
    assert kinds(run_check("text-roundtrip", tiny.coded(tmp_path).replace(tiny.CODE, decoded, cleaned))) == expected


def test_a_vocabulary_of_characters_has_no_gaps_to_keep(tmp_path):
    repo = tiny.wordpiece(tmp_path).remove("tokenizer.json")
    pieces = [piece for piece in repo.read("vocab.txt").split() if len(piece) == 1 or piece.startswith("[")]
    repo.write("vocab.txt", "\n".join([*pieces, "▁"])).set(
        "tokenizer_config.json", tokenizer_class="BertJapaneseTokenizer", subword_tokenizer_type="character"
    )
    assert kinds(run_check("text-roundtrip", repo)) == {"text-unknown": "note"}


@pytest.mark.parametrize(
    ("head", "kind", "severity"),
    [("SiglipModel", "text-normalized", "note"), ("T5ForCausalLM", "text-changed", "error")],
)
def test_a_library_class_that_strips_punctuation(tmp_path, head, kind, severity):
    repo = tiny.sentencepiece(tmp_path).remove("tokenizer.json").remove(GENERATION)
    repo.write("spiece.model", (tmp_path / "tokenizer.model").read_bytes()).remove("tokenizer.model")
    repo.write("tokenizer_config.json", {"tokenizer_class": "SiglipTokenizer"})
    repo.set("config.json", model_type="siglip", architectures=[head])
    assert kinds(run_check("text-roundtrip", repo))[kind] == severity


def test_unigram_reads_the_name_of_a_byte_token_as_that_token(tmp_path):
    repo = tiny.sentencepiece(tmp_path).set("tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast")
    pieces = sorted(repo.vocabulary(), key=repo.vocabulary().get)
    model = {"type": "Unigram", "unk_id": 0, "byte_fallback": True, "vocab": [[piece, -1.0] for piece in pieces]}
    assert kinds(run_check("text-roundtrip", repo.remove("tokenizer.model").set("tokenizer.json", model=model))) == {}


def as_written(repo):
    return repo.set("tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast")


@pytest.mark.parametrize(("word", "is_lost"), [("ferry", True), ("New York", True), ("19", True), ("eng_Latn", False)])
def test_a_special_word_is_lost_as_servers_decode(tmp_path, word, is_lost):
    (repo := tiny.byte_level(tmp_path)).add_token(word)
    found = run_check("text-roundtrip", repo).findings
    assert [(each.kind, each.severity, each.subjects) for each in found] == [
        ("text-changed", "error", (word,))
    ] * is_lost


def test_unknown_is_no_excuse_where_the_vocabulary_can_spell_the_text(tmp_path):
    repo = as_written(tiny.wordpiece(tmp_path)).set("tokenizer.json", pre_tokenizer=None)
    assert kinds(run_check("text-roundtrip", repo)) == {"text-unknown": "error"}


def test_a_family_is_no_excuse_for_losing_what_learnt_pieces_hold(tmp_path):
    cleaning = {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": False, "lowercase": False}
    repo = tiny.byte_level(tmp_path).set("tokenizer.json", normalizer=cleaning)
    (found,) = run_check("text-roundtrip", repo).findings
    assert (found.kind, found.severity) == ("text-changed", "error") and "\n" in found.witness.text


def test_an_added_word_comes_back_in_running_text(tmp_path):
    repo = as_written(tiny.sentencepiece(tmp_path).remove("tokenizer.model"))
    with repo.edit("tokenizer.json") as file:
        file["pre_tokenizer"]["prepend_scheme"] = "always"
    repo.add_token("zebra", special=False)
    (found,) = run_check("text-roundtrip", repo).findings
    assert (found.kind, found.severity) == ("text-changed", "error") and "zebra" in found.witness.text
