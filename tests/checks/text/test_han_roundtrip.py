import pytest

from support import tiny
from support.auditing import kinds, run_check

ID = "han-roundtrip"
FILE = "tokenizer.json"


def replacing(path, old, new, build=tiny.byte_level):
    return build(path).set(FILE, normalizer={"type": "Replace", "pattern": {"Regex": old}, "content": new})


def test_folding_is_healthy(tmp_path):
    result = run_check(ID, tiny.byte_level(tmp_path).set(FILE, normalizer={"type": "NFKC"}))
    assert (result.status, kinds(result), result.measures["lost"]) == ("pass", {}, 0)
    assert result.headline == f"all {result.measures['characters']:,} Han characters survive"


def test_unk_and_spaces_are_by_design(tmp_path):
    repo = tiny.wordpiece(tmp_path)
    result = run_check(ID, repo)
    assert kinds(result) == {"han-unknown": "note"}
    kept = result.measures["characters"] - result.measures["lost"]
    assert 0 <= kept - sum("\u4e00" <= piece <= "\u9fff" for piece in repo.vocabulary()) <= 2


def test_a_missing_decoder(tmp_path):
    (found,) = run_check(ID, tiny.byte_level(tmp_path).set(FILE, decoder=None)).findings
    assert (found.kind, found.severity, len(found.witness.text)) == ("han-damaged", "error", 1)
    assert "ByteLevel" in found.fix


@pytest.mark.parametrize(("character", "severity"), [("\U00020bb7", "error"), ("\uf900", "warning")])
def test_one_rare_character_dropped(tmp_path, character, severity):
    result = run_check(ID, replacing(tmp_path, character, ""))
    (found,) = result.findings
    assert (found.severity, found.witness.text, found.subjects) == (severity, character, (f"U+{ord(character):04X}",))
    assert result.measures["lost"] == 1
    total = result.measures["characters"]
    assert result.headline == f"{total - 1:,} of {total:,} Han characters survive"


def test_damage_only_beside_a_digit(tmp_path):
    (found,) = run_check(ID, replacing(tmp_path, r"(?<=\p{Han})(?=\d)", " ")).findings
    assert (found.severity, len(found.witness.text)) == ("error", 2)


def test_a_missing_byte(tmp_path):
    repo = tiny.byte_level(tmp_path)
    with repo.edit(FILE) as file:
        file["model"]["vocab"]["<gone>"] = file["model"]["vocab"].pop("ð")
    (found,) = run_check(ID, repo).findings
    assert found.severity == "error" and "0xF0" in found.fix


def test_byte_fallback_switched_off(tmp_path):
    repo = tiny.sentencepiece(tmp_path).set("tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast")
    with repo.edit(FILE) as file:
        file["model"]["byte_fallback"] = False
    (found,) = run_check(ID, repo).findings
    assert found.severity == "error" and "byte_fallback" in found.fix


@pytest.mark.parametrize("obeyed", [True, False])
def test_the_declared_split(tmp_path, obeyed):
    repo = tiny.coded(tmp_path).replace(tiny.CODE, 'pat_str = r"', r'pat_str = r"\p{Han}+|\s(?=\p{Han})|')
    ranks = repo.read("tiktoken.model").splitlines()
    repo.write("tiktoken.model", "\n".join([*ranks[:-1], f"IOQ= {len(ranks) - 1}\n"]))  # a space, then the byte E4
    if not obeyed:
        whole = "[id for part in text.splitlines(True) for id in self.model._encode_single_piece(part)]"
        repo.replace(tiny.CODE, "self.model.encode_ordinary(text)", whole)
    assert kinds(run_check(ID, repo)) == ({} if obeyed else {"han-split": "error"})
