"""Each runtime itself, on tokenizers that it gets right and on ones that it gets wrong."""

import shutil

import pytest
from tokenizers import Tokenizer

from support import gguf_files, servers, tiny
from support.auditing import kinds, run_check
from support.runtimes import compared, installed, row

pytestmark = pytest.mark.runtime

TOOLS = tiny.CHATML.replace(
    "{% endfor %}", "{% for call in message.tool_calls or [] %}{{ call.function | tojson }}{% endfor %}{% endfor %}"
)


@pytest.fixture(autouse=True)
def _few_texts(monkeypatch):
    monkeypatch.setattr("tokaudit.compare.texts.MOST_SERVED", 150)


@pytest.fixture
def repo(tmp_path):
    return tiny.byte_level(tmp_path / "repo")


@pytest.fixture
def qwen(shared, tmp_path):
    from transformers import AutoTokenizer

    folder = shutil.copytree(shared / "tokenizers/qwen2.5", tmp_path / "qwen")
    AutoTokenizer.from_pretrained(folder).backend_tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def test_on_qwen_executorch_loses_accents_vllm_agrees_and_llama_cpp_rounds_arguments(qwen):
    result = compared(qwen, "executorch,vllm-rs,llama.cpp")
    assert row(result, "vllm-rs") == ("pass", "skip", "pass")
    assert (row(result, "executorch"), row(result, "llama.cpp")) == (
        ("fail", "pass", "skip"),
        ("skip", "skip", "warning"),
    )
    found = {each.subjects: each for each in result.findings}
    assert len(found["executorch",].witness.text) == 1 and '"normalizer" to null' in found["executorch",].fix
    rounded = found["llama.cpp",].witness
    assert "37.7749," in rounded.decoded["llama.cpp"] and "tojson" in rounded.source_line[1]
    assert [each["role"] for each in rounded.messages] == ["user", "assistant", "tool"]


@pytest.mark.hub
def test_gpt2_passes_in_executorch_and_tokenizers_js_and_one_key_makes_onnxruntime_load_it():
    result = compared("openai-community/gpt2", "executorch,tokenizers.js")
    assert (result.status, kinds(result)) == ("pass", {"different-text": "warning"})
    assert '"clean_up_tokenization_spaces" to false' in result.findings[0].fix
    (refusal,) = compared("openai-community/gpt2", "onnxruntime").findings
    assert (refusal.kind, refusal.severity) == ("load-fails", "error") and '"tokenizer_class"' in refusal.fix


def test_onnxruntime_differs_on_mistral(shared):
    result = compared(shared / "tokenizers/mistral-v0.2", "onnxruntime")
    assert kinds(result)["different-ids"] == "error" and row(result, "onnxruntime")[::2] == ("fail", "pass")


@pytest.mark.parametrize(("name", "found"), [("llama-spm", {"different-ids": "error"}), ("gpt-2", {})])
def test_mistral_rs_on_a_vocabulary_alone(shared, name, found):
    assert kinds(compared(shared / f"gguf/ggml-vocab-{name}.gguf", "mistral.rs")) == found


def test_ollama_shows_the_prompt_that_it_builds_in_place_of_the_template(tmp_path):
    metadata = gguf_files.byte_level() | {"tokenizer.chat_template": "Q: {{ messages[-1].content }} A:"}
    result = compared(gguf_files.write(tmp_path / "model.gguf", metadata), "ollama")
    (finding,) = (each for each in result.findings if each.kind == "different-prompt")
    assert finding.witness.decoded == {"llama.cpp": "Q: question_1 A:", "ollama": "question_1"}
    assert finding.severity == "error" and "Modelfile" in finding.fix and row(result, "ollama")[0] == "pass"


def test_llama_cpp_serves_a_sound_conversion_and_is_not_blamed_for_a_wrong_one(repo, tmp_path):
    sound = compared(repo, "llama.cpp", gguf=gguf_files.write(tmp_path / "sound.gguf"))
    assert not sound.findings and row(sound, "llama.cpp") == ("pass", "pass", "pass")
    wrong = gguf_files.write(tmp_path / "wrong.gguf", gguf_files.byte_level() | {"tokenizer.ggml.pre": "llama-bpe"})
    assert kinds(compared(repo, "llama.cpp", gguf=wrong)) == {"follows-file": "note"}


def test_a_runtime_that_crashes_on_the_files_is_a_finding(repo, tmp_path):
    metadata = gguf_files.byte_level()
    metadata["tokenizer.ggml.tokens"][5] = metadata["tokenizer.ggml.tokens"][4]
    (finding,) = compared(repo, "llama.cpp", gguf=gguf_files.write(tmp_path / "twice.gguf", metadata)).findings
    assert (finding.kind, finding.severity) == ("load-fails", "error") and "crashes on" in finding.message


def test_a_template_alone_is_run_by_both_template_engines(tmp_path):
    (file := tmp_path / "chat_template.jinja").write_text(TOOLS)
    result = compared(file, "llama.cpp,tokenizers.js")
    assert row(result, "tokenizers.js") == ("skip", "skip", "pass") and kinds(result) == {"different-prompt": "warning"}
    file.write_text("{% for message in messages %}{{ message.content.swapcase() }}{% endfor %}")
    assert kinds(compared(file, "tokenizers.js")) == {"prompt-fails": "error"}


def test_a_template_that_takes_only_parts_is_sent_parts(shared):
    assert not compared(shared / "templates/idefics3.jinja", "llama.cpp,tokenizers.js").findings


def test_a_runtime_that_leaves_out_bos(repo):
    """ONNX Runtime reads `add_bos_token`, and not the post-processor."""
    from tokenizers.processors import TemplateProcessing

    tokenizer, mark = Tokenizer.from_str(repo.read("tokenizer.json")), "<|im_start|>"
    tokenizer.post_processor = TemplateProcessing(f"$A {mark}", special_tokens=[(mark, repo.id_of(mark))])
    repo.write("tokenizer.json", tokenizer.to_str())
    result = compared(repo, "onnxruntime,tokenizers.js")
    assert [each.subjects for each in result.findings if each.kind == "different-framing"] == [("onnxruntime",)]


def test_vllm_needs_no_model_config(repo):
    assert row(compared(repo.remove("config.json"), "vllm-rs"), "vllm-rs") == ("pass", "skip", "pass")


def test_the_server_option_speaks_to_vllms_render_endpoints(repo, tmp_path):
    program = installed("vllm-rs").paths["PYTHONPATH"] + "/vllm/vllm-rs"
    other = tiny.byte_level(tmp_path / "other").set("tokenizer_config.json", chat_template=f"Hm. {tiny.CHATML}")
    with servers.vllm_render(program, repo.path) as url:
        same, different = (run_check("server-parity", each, server=url) for each in (repo, other))
    assert kinds(same) == {"not-tested": "note"} and same.measures["not_tested"] == ["decoding"]
    assert kinds(different) == {"different-prompt": "error", "not-tested": "note"}


def test_a_runtime_that_gives_the_text_back_is_not_blamed(repo):
    repo.add_token("ü", special=False)  # It is a byte's glyph too, and `tokenizers` decodes it as that byte.
    result = compared(repo, "tokenizers.js")
    (finding,) = (each for each in result.findings if each.kind == "different-text")
    assert (finding.severity, row(result, "tokenizers.js")[1]) == ("note", "pass") and "Report" not in finding.fix


def test_a_template_that_escapes_its_own_text_is_to_be_mended_and_not_reported(repo):
    repo.write("chat_template.jinja", tiny.CHATML.replace("message['content']", "(message['content'] | safe)"))
    (finding,) = compared(repo, "llama.cpp").findings
    assert "take out `| safe`" in finding.fix and "Report" not in finding.fix
    assert not compared(repo.replace("chat_template.jinja", " + ", " ~ "), "llama.cpp").findings
