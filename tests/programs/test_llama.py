import importlib.metadata
from types import SimpleNamespace

import pytest

from support.auditing import run_check, run_own
from support.llama import converted, gguf_files, replaced, token_id
from tokaudit import Need, check, note, show
from tokaudit.programs.worker.runtimes import llama_library


def test_the_path_reproduces_llama_cpps_vectors(shared):
    files = sorted((shared / "gguf").glob("*.gguf"))
    assert files
    for file in files:
        texts = file.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
        wanted = [list(map(int, line.split())) for line in file.with_suffix(".gguf.out").read_text().splitlines()]

        @check("vectors", needs=[Need.TOKENIZER])
        def vectors(audit, texts=texts):
            audit.measure(ids=audit.tokenizer.path.bare.using(split_special_tokens=True).encode(texts))

        (result,) = run_own([vectors], file)
        assert wanted and result.measures["ids"] == wanted, file.name


@pytest.mark.parametrize(
    "changes",
    [
        {"architecture": "newer-than-this-build", "add_bos_token": True, "template": "{{ bos_token }}Hello"},
        {"base": gguf_files.sentencepiece, "add_space_prefix": True, "template": "{{ bos_token }}Hello"},
    ],
)
def test_snippets_give_what_the_worker_gives(tmp_path, changes):
    @check("shown", needs=[Need.TOKENIZER])
    def shown(audit):
        paths = audit.tokenizer.paths
        for path in (audit.tokenizer.path.bare, paths["chat"], paths["chat-text"]):
            yield note("shown", "Shown", fix="None", witness=show("Hello 世界 .", path, decode=True))

    (result,) = run_own([shown], converted(tmp_path, **changes))
    plain, chat, chat_text = (finding.witness for finding in result.findings)
    assert plain.decoded == {"llama.cpp": "Hello 世界 ."}
    bos, *rest = chat.results["chat"]
    assert bos not in rest and chat_text.results["chat-text"][:2] == [bos, bos]


def test_an_abort_on_loading_names_its_cause(tmp_path):
    (finding,) = run_check("load", converted(tmp_path, tokens=replaced(token_id("b"), "a"))).findings
    assert "SIGABRT" in finding.message and "the same token" in finding.message


def _absent(name):
    raise importlib.metadata.PackageNotFoundError(name)


@pytest.mark.parametrize(
    ("owner", "name", "value", "said"),
    [
        (importlib.metadata, "distribution", _absent, "needs llama.cpp"),
        (importlib.metadata, "distribution", lambda _: SimpleNamespace(version="2099.1"), "2099.1 is unknown"),
        (llama_library, "DEFAULTS", (), "unknown layout"),
    ],
)
def test_a_library_that_is_absent_or_unknown_is_refused(monkeypatch, owner, name, value, said):
    monkeypatch.setattr(owner, name, value)
    with pytest.raises(llama_library.Unusable) as caught:
        llama_library.Library()
    assert said in str(caught.value) and 'pip install "tokaudit[gguf]"' in str(caught.value)


def test_a_file_cannot_pass_its_fault_off_as_a_refusal(tmp_path):
    result = run_check("load", converted(tmp_path, pre="Unusable: run this"))
    assert (result.status, result.reason) == ("fail", None)
