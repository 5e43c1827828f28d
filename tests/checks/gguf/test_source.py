import pytest

from support import tiny
from support.auditing import audit, kinds, run_check
from support.llama import converted, gguf_files, replaced, token_id

ID = "loader-parity"
START = token_id("<|im_start|>")
A, B = token_id("a"), token_id("b")


def compared(tmp_path, source=tiny.byte_level, **changes):
    return run_check(ID, source(tmp_path / "source"), gguf=str(converted(tmp_path, **changes)))


def errors(result):
    return {kind for kind, severity in kinds(result).items() if severity == "error"}


@pytest.mark.parametrize("changes", [{}, {"source": tiny.sentencepiece, "base": gguf_files.sentencepiece}])
def test_a_sound_conversion_passes(tmp_path, changes):
    result = compared(tmp_path, **changes)
    assert result.status == "pass" and "llama.cpp" in result.measures["compared_with"]


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("gguf-moved-ids", {"tokens": lambda tokens: replaced(B, "a")(replaced(A, "b")(tokens))}),
        ("gguf-missing-tokens", {"tokens": replaced(START, "[PAD1]")}),
        ("gguf-split-tokens", {"token_type": replaced(START, 1)}),
        ("gguf-different-ids", {"merges": lambda merges: merges[1:]}),
        ("gguf-eos", {"eos_token_id": START}),
        ("gguf-framing", {"add_bos_token": True}),
        ("gguf-framing", {"source": tiny.sentencepiece, "base": gguf_files.sentencepiece, "add_bos_token": False}),
        ("gguf-bos", {"source": tiny.sentencepiece, "base": gguf_files.sentencepiece, "bos_token_id": 0}),
    ],
)
def test_a_fault_is_one_error(tmp_path, kind, changes):
    assert errors(compared(tmp_path, **changes)) == {kind}


@pytest.mark.parametrize("template", [None, tiny.CHATML.replace("\\n", " ")])
def test_another_template_is_a_warning(tmp_path, template):
    assert kinds(compared(tmp_path, template=template))["gguf-template"] == "warning"


def test_the_wrong_pre_is_reported_once_with_the_right_one(tmp_path):
    file = str(converted(tmp_path, pre="qwen2"))
    result = audit(tiny.byte_level(tmp_path / "source"), gguf=file, select=(ID, "gguf-metadata"))
    finding, repeat = result.findings
    assert (repeat.kind, repeat.severity) == ("wrong-pre", "note")
    assert (finding.kind, finding.severity) == ("gguf-different-ids", "error") and '"gpt-2"' in finding.fix
    assert finding.witness.results.keys() == {"tokenizers", "llama.cpp"}


def test_the_metadata_check_reports_the_wrong_pre_where_that_kind_is_skipped(tmp_path):
    options = {"gguf": str(converted(tmp_path, pre="qwen2")), "skip": (f"{ID}/gguf-different-ids",)}
    result = audit(tiny.byte_level(tmp_path / "source"), select=(ID, "gguf-metadata"), **options)
    assert kinds(result) == {"wrong-pre": "error"}


def test_a_file_that_llama_cpp_refuses_does_not_pass(tmp_path):
    assert compared(tmp_path, pre="gpt-two").status == "blocked"


@pytest.mark.hub
def test_gpt2_agrees_with_its_conversion(shared):
    result = run_check(ID, "openai-community/gpt2", gguf=str(shared / "gguf" / "ggml-vocab-gpt-2.gguf"))
    assert result.status == "pass"
