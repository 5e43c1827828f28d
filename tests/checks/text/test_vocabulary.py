import pytest

from support import tiny
from support.auditing import audit, kinds, run_check
from support.fixing import mend, mended
from support.repo import Repo


def edited(repo, change):
    with repo.edit("tokenizer.json") as file:
        change(file["model"])
    return repo


def rename(model, old, new):
    model["vocab"][new] = model["vocab"].pop(old)


@pytest.mark.parametrize("build", [tiny.byte_level, tiny.coded, tiny.sentencepiece, tiny.wordpiece])
def test_healthy_families_pass(tmp_path, build):
    assert set(kinds(run_check("vocabulary", build(tmp_path))).values()) <= {"note"}


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize(
    ("piece", "severity"), [("ĉ", "error"), ("Ą", "warning"), ("ñ", "note"), ("ó", "warning"), ("ÿ", None)]
)
def test_a_missing_byte_is_as_grave_as_the_text_that_needs_it(tmp_path, piece, severity, static):
    repo = edited(tiny.byte_level(tmp_path), lambda model: rename(model, piece, "中"))
    assert kinds(run_check("vocabulary", repo, static=static)).get("missing-byte") == severity


def test_a_shared_id_leaves_a_hole(tmp_path):
    repo = edited(tiny.byte_level(tmp_path), lambda model: model["vocab"].update({"~": model["vocab"]["^"]}))
    assert kinds(run_check("vocabulary", repo, static=True)) == {"shared-id": "error", "id-hole": "warning"}


def test_a_repeated_line_is_a_duplicate_and_no_hole(tmp_path):
    repo = tiny.wordpiece(tmp_path).remove("tokenizer.json").replace("vocab.txt", "\nfox\n", "\ndog\n")
    assert kinds(run_check("vocabulary", repo)) == {"duplicate-token": "warning"}


def test_an_unknown_token_that_is_not_there(tmp_path):
    repo = edited(tiny.wordpiece(tmp_path), lambda model: model.update(unk_token="<unk>"))
    assert kinds(run_check("vocabulary", repo)) == {"missing-unk": "error"}


def test_a_merge_of_no_token(tmp_path):
    repo = edited(tiny.byte_level(tmp_path), lambda model: model["merges"].append(["q", "zz"]))
    (found,) = run_check("vocabulary", repo, static=True).findings
    assert (found.kind, found.subjects) == ("broken-merge", ("zz",))


def test_one_removed_merge_is_named(tmp_path):
    repo = tiny.byte_level(tmp_path)
    last = "".join(repo.json("tokenizer.json")["model"]["merges"][-1])
    (found,) = run_check("vocabulary", edited(repo, lambda model: model["merges"].pop())).findings
    assert (found.kind, found.severity, found.subjects) == ("unreachable-token", "note", (last,))


def test_lost_merges_are_a_warning(tmp_path):
    repo = edited(tiny.byte_level(tmp_path), lambda model: model.update(merges=model["merges"][:20]))
    assert kinds(run_check("vocabulary", repo)) == {"unreachable-token": "warning"}


def test_a_pattern_that_cuts_spaces_from_words(tmp_path):
    split = {"type": "Split", "pattern": {"String": " "}, "behavior": "Isolated", "invert": False}
    repo = tiny.byte_level(tmp_path)
    with repo.edit("tokenizer.json") as file:
        file["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [split, file["pre_tokenizer"]]}
    assert kinds(run_check("vocabulary", repo)) == {"wrong-split": "warning"}


def test_a_continuation_prefix_that_no_token_has(tmp_path):
    repo = edited(tiny.wordpiece(tmp_path), lambda model: model.update(continuing_subword_prefix="@@"))
    (found,) = run_check("vocabulary", repo).findings
    assert found.kind == "wrong-prefix" and list(found.witness.decoded.values()) == ["[UNK]"]
    assert kinds(run_check("vocabulary", repo.replace("tokenizer.json", '"##', '"@@'), static=True)) == {}


def test_a_wrong_prefix_is_mended(tmp_path):
    repo = edited(tiny.wordpiece(tmp_path), lambda model: model.update(continuing_subword_prefix="@@"))
    assert mended(mend(repo, "vocabulary")) == {"wrong-prefix"}


@pytest.mark.parametrize(
    ("head", "levels"), [("VitsModel", {"note"}), ("LlamaForCausalLM", {"error", "warning", "note"})]
)
def test_a_table_of_phonemes_has_holes_and_no_unknown_token(tmp_path, head, levels):
    model = {"type": "BPE", "vocab": {"$": 0, "a": 1, "ə": 4, "θ": 9}, "merges": []}
    repo = Repo(tmp_path).set("tokenizer.json", version="1.0", added_tokens=[], model=model, decoder={"type": "Fuse"})
    repo.set("tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast", pad_token="$")
    repo.set("config.json", model_type=head[:4].lower(), architectures=[head])
    result = audit(repo, select=("vocabulary", "id-range", "token-ids", "han-roundtrip", "text-roundtrip"))
    assert {"id-hole", "missing-unk"} <= kinds(result).keys() and {*kinds(result).values()} == levels
    assert {each.kind for each in result.findings if each.severity == "error"} <= {"missing-unk"}


def test_control_tokens_that_only_len_and_decode_know(tmp_path):
    listing = "return self.ids | self.added_tokens_encoder"
    hiding = "return {t: id for t, id in self.ids.items() if t not in self.controls}\n\n    def __len__(self):\n"
    repo = (
        tiny.coded(tmp_path).remove("config.json").replace(tiny.CODE, listing, f"{hiding}        return len(self.ids)")
    )
    last = len(repo.vocabulary()) - 1
    with repo.edit("tokenizer_config.json") as config:
        config["added_tokens_decoder"][str(last)] = {"content": "<|last|>", "special": True}
    result = audit(repo, select=("vocabulary", "id-range", "decode-coverage"))
    assert kinds(result) == {"rows-unknown": "note"}
    assert {"ids": last + 1, "padding": 0}.items() <= result.check("decode-coverage").measures.items()


def test_the_vocabularys_own_unknown_token_is_advised(tmp_path):
    repo = edited(tiny.wordpiece(tmp_path), lambda model: model.update(unk_token="<oov>"))

    def fix():
        findings = run_check("vocabulary", repo, static=True).findings
        return next((each.fix for each in findings if each.kind == "missing-unk"), None)

    assert 'set "unk_token": "[UNK]" under "model"' in fix()
    repo.remove("tokenizer.json").set("tokenizer_config.json", unk_token="<oov>")
    assert 'set "unk_token": "[UNK]" in tokenizer_config.json' in fix()
    repo.set("tokenizer_config.json", unk_token="[UNK]")
    assert fix() is None
    repo.replace("vocab.txt", "[UNK]", "[other]")
    assert fix().startswith("Put an unknown token")


def test_neighbours_that_have_an_early_token_are_joined(tmp_path):
    repo = tiny.sentencepiece(tmp_path).remove("tokenizer.model").set("tokenizer.json", pre_tokenizer=None)
    (found,) = run_check(
        "vocabulary", repo.set("tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast")
    ).findings
    assert (found.kind, found.severity) == ("wrong-split", "warning")
