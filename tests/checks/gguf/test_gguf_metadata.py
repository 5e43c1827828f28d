import pytest

from support import tiny
from support.auditing import kinds, run_check
from support.llama import converted, gguf_files, replaced, token_id

ID = "gguf-metadata"
SPM = {"base": gguf_files.sentencepiece}
START = token_id("<|im_start|>")

STATIC = [
    ("bad-key", "error", {"merges": None}),
    ("bad-key", "error", {"tokens": [1, 2]}),
    ("bad-key", "error", {"eos_token_id": "2"}),
    ("token-type-length", "error", {"token_type": lambda types: [*types, 1]}),
    ("scores-length", "error", SPM | {"scores": lambda scores: scores[:-1]}),
    ("undefined-type", "error", {"token_type": replaced(70, 9)}),
    ("duplicate-token", "error", {"tokens": replaced(token_id("b"), "a")}),
    ("missing-byte-token", "error", SPM | {"tokens": replaced(token_id("<0xF0>", **SPM), "spare")}),
    ("control-typed-normal", "error", {"token_type": replaced(START, 1)}),
    ("id-out-of-range", "error", {"eos_token_id": 99999}),
    ("id-out-of-range", "warning", {"padding_token_id": 99999}),
    ("wrong-eos", "error", {"eos_token_id": token_id("a")}),
    ("wrong-eos", "error", {"eos_token_id": START}),
    ("wrong-eos", "error", {"eos_token_id": None}),
    ("wrong-eos", "error", SPM | {"eos_token_id": 1, "add_bos_token": None}),
    ("wrong-bos", "error", {"add_bos_token": True, "bos_token_id": None}),
    ("doubtful-add-bos", "warning", SPM | {"add_bos_token": False}),
    ("doubtful-add-bos", "warning", {"add_bos_token": True, "bos_token_id": START}),
    ("doubtful-add-bos", "warning", {"add_bos_token": True, "bos_token_id": START + 1}),
    ("doubtful-add-bos", "warning", {"template": "{{ bos_token }}" + tiny.CHATML}),
    ("missing-pre", "error", {"pre": None}),
    ("template-lost", "error", {"template": " "}),
    ("template-without-bos", "warning", {"template": "{{ bos_token }}", "bos_token_id": None}),
]


@pytest.mark.parametrize(("kind", "severity", "changes"), STATIC)
def test_the_metadata_alone_shows(tmp_path, kind, severity, changes):
    assert kinds(run_check(ID, converted(tmp_path, **changes), static=True)) == {kind: severity}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        SPM,
        {"pre": "phi-2", "padding_token_id": 2**32 - 1, "add_bos_token": True},
        SPM | {"tokens": replaced(token_id("<0xFF>", **SPM), "spare")},  # No UTF-8 has this byte.
    ],
)
def test_a_sound_file_passes(tmp_path, changes):
    result = run_check(ID, converted(tmp_path, **changes))
    assert (result.status, result.findings) == ("pass", ())


def test_it_is_skipped_without_a_gguf_file(tmp_path):
    assert run_check(ID, tiny.byte_level(tmp_path), static=True).status == "skip"


def test_a_truncated_file_does_not_pass(tmp_path):
    file = converted(tmp_path)
    file.write_bytes(file.read_bytes()[:900])
    assert run_check(ID, file).status == "blocked"


def test_a_short_type_table_is_named_though_llama_cpp_refuses_it(tmp_path):
    result = run_check(ID, converted(tmp_path, token_type=lambda types: types[:-3]))
    assert result.status == "fail" and kinds(result) == {"token-type-length": "error"}


def test_an_abort_on_text_has_a_witness(tmp_path):
    file = converted(tmp_path, **SPM, tokens=replaced(token_id("<0xF0>", **SPM), "spare"))
    (finding,) = run_check(ID, file).findings
    assert finding.subjects == ("<0xF0>",) and "SIGABRT" in finding.witness.errors["llama.cpp"]


@pytest.mark.parametrize(("id", "severity"), [(START, "error"), (START + 1, "warning")])
def test_a_mistyped_control_token_is_an_error_unless_llama_cpp_repairs_it(tmp_path, id, severity):
    assert kinds(run_check(ID, converted(tmp_path, token_type=replaced(id, 1)))) == {"control-typed-normal": severity}


def test_an_unknown_pre_tokenizer(tmp_path):
    assert kinds(run_check(ID, converted(tmp_path, pre="gpt-two"))) == {"unknown-pre": "error"}


def test_a_pre_tokenizer_that_cuts_tokens_apart(tmp_path):
    (finding,) = run_check(ID, converted(tmp_path, pre="qwen2")).findings
    assert finding.kind == "wrong-pre" and '"gpt-2"' in finding.fix
    assert len(finding.witness.results["llama.cpp"]) > 1


def test_lost_merges_are_not_blamed_on_the_pre_tokenizer(tmp_path):
    file = converted(tmp_path, merges=lambda merges: [merge for merge in merges if not merge[-1].isdigit()])
    assert not run_check(ID, file).findings


def test_llama_cpps_own_vocabularies_pass(shared):
    files = sorted((shared / "gguf").glob("*.gguf"))
    assert files
    for file in files:
        assert run_check(ID, file).status == "pass", file.name
