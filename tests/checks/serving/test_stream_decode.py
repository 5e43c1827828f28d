import pytest

from support import tiny
from support.auditing import kinds, run_check
from support.overriding import overriding


@pytest.mark.parametrize("build", [tiny.byte_level, tiny.sentencepiece, tiny.wordpiece, tiny.coded])
def test_healthy_decoders_stream(tmp_path, build):
    result = run_check("stream-decode", build(tmp_path))
    assert (result.status, kinds(result)) == ("pass", {})


@pytest.mark.parametrize(("old", "kind"), [(", ", "stream-fails"), ("qzj", "stream-differs"), (",", None)])
def test_a_rewrite_fails_only_across_tokens(tmp_path, old, kind):
    repo = tiny.byte_level(tmp_path)
    with repo.edit("tokenizer.json") as file:
        rewrite = {"type": "Replace", "pattern": {"String": old}, "content": ";;;;"}
        file["decoder"] = {"type": "Sequence", "decoders": [file["decoder"], rewrite]}
    result = run_check("stream-decode", repo)
    assert kinds(result) == ({kind: "warning"} if kind else {})
    assert all(old in finding.witness.text for finding in result.findings)


@pytest.mark.parametrize(("change", "kind"), [(r"'\ufffd', '?'", "split-character"), ("', ', '; '", "stream-differs")])
def test_a_class_that_changes_what_it_sent(tmp_path, change, kind):
    methods = f"def _decode(self, *ids, **flags):\n    return super()._decode(*ids, **flags).replace({change})"
    assert kinds(run_check("stream-decode", overriding(tmp_path, methods))) == {kind: "warning"}


def test_it_is_a_note_for_a_model_that_does_not_generate(tmp_path):
    methods = "def _decode(self, *ids, **flags):\n    return super()._decode(*ids, **flags).replace(', ', '; ')"
    repo = overriding(tmp_path, methods).set("config.json", architectures=["LlamaForSequenceClassification"])
    assert kinds(run_check("stream-decode", repo)) == {"stream-differs": "note"}
