import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from support import tiny
from support.auditing import audit, kinds, run_check
from support.fixing import mend, mended
from support.releases import needs_v5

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
    assert mended(mend(repo, ID)) == {"han-damaged"} and repo.json(FILE)["model"]["byte_fallback"] is True


def test_unused_byte_tokens_are_one_error_even_for_an_encoder(tmp_path):
    repo = tiny.sentencepiece(tmp_path).set("tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast")
    with repo.set("config.json", architectures=["BertForMaskedLM"]).edit(FILE) as file:
        del file["model"]["byte_fallback"]
    result = audit(repo, select=(ID, "text-roundtrip"))
    assert kinds(result) == {"han-damaged": "error", "text-changed": "note"}
    assert "byte_fallback" in result.check(ID).findings[0].message


def test_a_missing_decoder_is_one_error_and_is_mended(tmp_path):
    repo = tiny.byte_level(tmp_path).set(FILE, decoder=None)
    assert kinds(audit(repo, select=(ID, "text-roundtrip"))) == {"han-damaged": "error", "text-changed": "note"}
    assert kinds(run_check("text-roundtrip", repo)) == {"text-changed": "error"}
    assert mended(mend(repo, ID, "text-roundtrip")) == {"han-damaged"}
    assert audit(repo, select=(ID, "text-roundtrip")).findings == ()


def test_an_encoder_needs_no_decoder_but_must_read_its_text(tmp_path):
    repo = tiny.byte_level(tmp_path).set(FILE, decoder=None).set("config.json", architectures=["BertForMaskedLM"])
    assert kinds(run_check(ID, repo)) == {"han-damaged": "note"}
    (found,) = run_check(ID, replacing(repo, "中", "", build=lambda same: same)).findings
    assert (found.severity, found.witness.text) == ("error", "中")


@needs_v5
def test_a_class_of_another_family_is_loader_paritys_one_error(tmp_path):
    repo = tiny.wordpiece(tmp_path).set("tokenizer_config.json", tokenizer_class="RobertaTokenizer")
    repo.set("tokenizer_config.json", bos_token="[CLS]", eos_token="[SEP]").set("config.json", model_type="roberta")
    checks = (ID, "text-roundtrip", "vocabulary", "loader-parity")
    found = audit(repo, select=checks).findings
    assert [each.check for each in found if each.severity != "note"] == ["loader-parity"]
    assert all("PreTrainedTokenizerFast" in each.fix for each in found if each.kind in ("han-damaged", "missing-byte"))
    repo.set("tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast")
    assert {*kinds(audit(repo, select=checks)).values()} == {"note"}


def test_nothing_is_claimed_where_every_call_raises(tmp_path):
    repo = tiny.coded(tmp_path).replace(tiny.CODE, "self.model.encode_ordinary(text)", "self.absent(text)")
    for check in audit(repo, select=(ID, "text-roundtrip", "vocabulary")).checks:
        assert check.status != "pass" and not check.headline
        assert not any(check.measures.get(key) for key in ("characters", "texts", "encoded"))


@pytest.mark.parametrize("obeyed", [True, False])
def test_the_declared_split(tmp_path, obeyed):
    repo = tiny.coded(tmp_path).replace(tiny.CODE, 'pat_str = r"', r'pat_str = r"\p{Han}+|\s(?=\p{Han})|')
    ranks = repo.read("tiktoken.model").splitlines()
    repo.write("tiktoken.model", "\n".join([*ranks[:-1], f"IOQ= {len(ranks) - 1}\n"]))  # a space, then the byte E4
    if not obeyed:
        whole = "[id for part in text.splitlines(True) for id in self.model._encode_single_piece(part)]"
        repo.replace(tiny.CODE, "self.model.encode_ordinary(text)", whole)
    assert kinds(run_check(ID, repo)) == ({} if obeyed else {"han-split": "error"})


def test_a_table_of_characters_is_not_taken_for_bytes(tmp_path):
    table = {"<unk>": 0} | {chr(code): code for code in range(1, 512)}
    tokenizer = Tokenizer(models.WordLevel(table, unk_token="<unk>"))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Split("", "isolated"), decoders.Fuse()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert kinds(run_check("han-roundtrip", tmp_path)) == {"han-unknown": "note"}
