import pytest

from support import tiny
from support.auditing import audit, kinds, run_check
from support.fixing import mend, mended

PATTERN = r" ?[\p{L}\p{M}]+| ?\p{N}+|[^\p{L}\p{N}]"


def by_id(repo):
    return sorted(ids := repo.vocabulary(), key=ids.get)


@pytest.mark.parametrize("file", ["genai_config.json", "onnx/genai_config.json"])
def test_an_export_has_to_stop_at_the_turn_end(tmp_path, file):
    repo = tiny.byte_level(tmp_path).write("onnx/model.onnx", b"")
    end, other = repo.id_of("<|im_end|>"), repo.id_of("<|endoftext|>")
    repo.write(file, {"model": {"eos_token_id": [end, other]}})
    assert not run_check("stop-tokens", repo).findings
    repo.write(file, {"model": {"eos_token_id": other}})
    (found,) = (each for each in audit(repo, select=("stop-tokens", "token-ids")).findings if each.severity != "note")
    assert (found.kind, found.severity, found.location.file) == ("turn-end-not-a-stop", "error", file)
    assert mended(mend(repo, "stop-tokens")) == {"turn-end-not-a-stop"}


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("codec/config.json", {"eos_token_id": 7}),
        ("onnx/config.json", {"eos_token_id": 7, "vocab_size": 8}),
        ("scores.json", {"accuracy": 1}),
        ("notes.json", "{broken"),
    ],
)
def test_another_models_ids_and_other_files_are_left_alone(tmp_path, file, content):
    repo = tiny.byte_level(tmp_path).write("onnx/model.onnx", b"").write(file, content)
    assert not audit(repo, select=("load", "stop-tokens", "token-ids")).findings


@pytest.mark.parametrize("file", ["vocabulary.json", "ct2/shared_vocabulary.json", "tokens.txt"])
def test_a_list_that_overlaps_the_vocabulary_has_its_ids(tmp_path, file):
    repo = tiny.byte_level(tmp_path).write("ct2/model.bin", b"")

    def judged(tokens):
        lines = "".join(f"{token} {id}\n" for id, token in enumerate(tokens))
        return run_check("token-ids", repo.write(file, lines if file.endswith(".txt") else tokens))

    tokens = by_id(repo)
    assert not judged(tokens).findings and not judged(tokens[::-3]).findings
    (found,) = judged([*tokens[:-2], "<|new|>", *tokens[-2:]]).findings
    assert (found.kind, found.subjects, found.location.file) == ("vocabularies-differ", tuple(tokens[-2:]), file)


@pytest.mark.parametrize(
    ("restated", "found"),
    [(PATTERN, {}), (f"(?:{PATTERN})", {}), (PATTERN.replace(r"\p{M}", ""), {"patterns-differ": "warning"})],
)
def test_a_restated_pattern_cuts_text_alike(tmp_path, restated, found):
    split = {"type": "Split", "pattern": {"Regex": PATTERN}, "behavior": "Isolated", "invert": False}
    spell = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    repo = tiny.byte_level(tmp_path).set("tokenizer_config.json", pretokenize_regex=restated)
    repo.set("tokenizer.json", pre_tokenizer={"type": "Sequence", "pretokenizers": [split, spell]})
    assert kinds(run_check("token-ids", repo)) == found


@pytest.mark.parametrize(("size", "found"), [(2, {}), (1, {"slot-count": "error"})])
def test_a_processor_has_the_sizes_of_its_model(tmp_path, size, found):
    repo = tiny.byte_level(tmp_path).set("config.json", vision_config={"spatial_merge_size": 2})
    assert kinds(run_check("media", repo.write("preprocessor_config.json", {"merge_size": size}))) == found


def test_only_the_stop_may_be_a_list(tmp_path):
    repo = tiny.byte_level(tmp_path)
    ids = [repo.id_of("<|endoftext|>"), repo.id_of("<|im_end|>")]
    repo.write("genai_config.json", {"model": {"eos_token_id": ids, "pad_token_id": ids}})
    assert kinds(run_check("token-ids", repo)) == {"pad-id": "warning"}


def test_an_export_does_not_stop_at_text(tmp_path):
    repo = tiny.byte_level(tmp_path)
    stops = {"eos_token_id": [repo.id_of("<|im_end|>")] * 2, "template": {"stop_token_ids": [repo.id_of("#")]}}
    assert kinds(run_check("token-ids", repo.write("mlc-chat-config.json", stops))) == {"eos-id": "error"}
