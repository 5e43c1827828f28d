import pytest

from support import tiny
from support.auditing import run_check

FILE = "tokenizer.json"


def found(repo, *rules):
    steps = [{"type": "Replace", "pattern": {"String": old}, "content": new} for old, new in rules]
    steps += filter(None, [repo.json(FILE)["normalizer"]])
    repo.set(FILE, normalizer={"type": "Sequence", "normalizers": steps})
    repo.set("tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast")
    return {each.kind: each for each in run_check("text-roundtrip", repo).findings if each.kind != "text-unknown"}


@pytest.mark.parametrize("rule", [("``", '"'), ("—", "-"), ("?!", "?")])
def test_folding_is_a_note_where_nothing_decodes(tmp_path, rule):
    (finding,) = found(tiny.wordpiece(tmp_path), rule).values()
    assert (finding.kind, finding.severity, finding.subjects) == ("text-normalized", "note", rule[:1])
    assert "Keep the rule" in finding.fix


@pytest.mark.parametrize("rule", [("fox", "dog"), ("?", " not"), ("?", ""), ("+", "-")])
def test_folding_hides_no_rewriting(tmp_path, rule):
    assert found(tiny.wordpiece(tmp_path), ("``", '"'), rule)["text-changed"].severity == "error"


@pytest.mark.parametrize(
    ("build", "rule", "kind"),
    [
        (tiny.wordpiece, ("``", '"'), "text-normalized"),
        (tiny.wordpiece, ("?", "!"), "text-changed"),
        (tiny.byte_level, ("``", '"'), "text-changed"),
    ],
)
def test_a_model_that_writes_may_fold_only_its_familys_quotes(tmp_path, build, rule, kind):
    repo = build(tmp_path).set("config.json", architectures=["XLNetLMHeadModel"])
    assert [*found(repo, rule)] == [kind]
