import json

import pytest
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from support import tiny
from support.auditing import audit, kinds, run_check
from support.fixing import mend, mended
from support.loading import only, slow_gpt2

CONFIG = "tokenizer_config.json"
BOM = "\ufeff"


def slow_bert(path):
    return tiny.wordpiece(path).remove("tokenizer.json")


def found(repo):
    return kinds(run_check("load", repo, static=True))


def misread(text):
    return "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in text.encode())


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("chat_template.jinja", lambda source: source),
        ("additional_chat_templates/tool_use.jinja", lambda source: source),
        ("chat_template.json", lambda source: {"chat_template": source}),
        ("chat_template.json", lambda source: {"chat_template": [{"name": "default", "template": source}]}),
    ],
)
def test_fix_takes_the_mark_off_any_template(tmp_path, file, content):
    repo = tiny.byte_level(tmp_path)
    healthy = repo.write(file, content(tiny.CHATML)).read(file)
    finding = only(repo.write(file, content(BOM + tiny.CHATML)))
    assert (finding.kind, finding.severity, finding.location.file) == ("byte-order-mark", "error", file)
    assert mended(mend(repo, "load")) == {"byte-order-mark"}
    assert repo.read(file) == healthy


@pytest.mark.parametrize(("build", "file"), [(slow_bert, "vocab.txt"), (slow_gpt2, "merges.txt"), (slow_gpt2, CONFIG)])
def test_a_mark_before_a_token_a_merge_or_json(tmp_path, build, file):
    repo = build(tmp_path)
    assert found(repo.write(file, BOM + repo.read(file))) == {"byte-order-mark": "error"}


def test_fix_takes_the_mark_off_a_processors_config(tmp_path):
    repo = tiny.byte_level(tmp_path).write("preprocessor_config.json", BOM + "{}")
    assert mended(mend(repo, "load")) == {"byte-order-mark"}
    assert repo.read("preprocessor_config.json") == "{}"


@pytest.mark.parametrize("file", [CONFIG, "generation_config.json", "preprocessor_config.json", "chat_template.jinja"])
@pytest.mark.parametrize(
    "reply",
    [
        '{"error": "Invalid username or password."}',
        '{"message": "Not Found", "status": "404"}',
        "Entry not found",
        "404: Not Found\n",
        "<!DOCTYPE html><html><body>Bad gateway</body></html>",
        '<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>',
    ],
)
def test_a_servers_error_in_the_place_of_a_file(tmp_path, file, reply):
    finding = only(tiny.byte_level(tmp_path).write(file, reply), static=True)
    assert (finding.severity, finding.location.file) == ("error", file) and "server's error" in finding.message


def test_the_limit_that_went_with_the_config_is_no_second_finding(tmp_path):
    result = audit(tiny.wordpiece(tmp_path).write(CONFIG, {"error": "No."}), select=("load", "settings"))
    assert kinds(result)["broken-file"] == "error" and kinds(result)["length-unset"] == "note"


def test_a_token_or_a_setting_may_be_called_error(tmp_path):
    assert not found(tiny.byte_level(tmp_path).write("added_tokens.json", {"error": 403}).set(CONFIG, error="none"))


@pytest.mark.parametrize(
    ("build", "file"),
    [(slow_bert, "vocab.txt"), (slow_gpt2, "merges.txt"), (slow_gpt2, "vocab.json"), (tiny.coded, "tiktoken.model")],
)
def test_a_file_that_is_padded_with_nuls(tmp_path, build, file):
    finding = only(build(tmp_path).append(file, "\0" * 99), static=True)
    assert (finding.severity, finding.location.file) == ("error", file)


def test_a_nul_may_be_a_token(tmp_path):
    assert not found(slow_bert(tmp_path).append("vocab.txt", "\0\n\0\0\n"))


@pytest.mark.parametrize(
    ("size", "rows", "is_cut"),
    [(2000, 3001, True), (2900, 3301, True), (2000, 2048, False), (1100, 2048, False), (2950, 3001, False)],
)
def test_a_vocabulary_far_below_its_table(tmp_path, size, rows, is_cut):
    repo = slow_bert(tmp_path).set("config.json", vocab_size=rows)
    repo.append("vocab.txt", "".join(f"word{id}\n" for id in range(repo.read("vocab.txt").count("\n"), size)))
    assert found(repo) == ({"cut-short": "warning"} if is_cut else {})


def test_a_small_alphabet_with_a_default_table_is_whole_unless_it_stops_within_a_line(tmp_path):
    repo = slow_bert(tmp_path).set("config.json", vocab_size=30522)
    assert not found(repo)
    assert found(repo.append("vocab.txt", "wo")) == {"cut-short": "warning"}


def test_ranks_far_below_their_table(tmp_path):
    assert only(tiny.coded(tmp_path).set("config.json", vocab_size=901)).kind == "cut-short"


def test_merges_that_are_cut_short(tmp_path):
    repo = slow_gpt2(tmp_path)
    whole = repo.read("merges.txt").rstrip("\n")
    assert not found(repo.write("merges.txt", whole))
    assert "cut short" in only(repo.write("merges.txt", whole.rpartition(" ")[0])).message
    half = "".join(whole.splitlines(keepends=True)[:70])
    assert found(repo.write("merges.txt", half)) == {"cut-short": "error"}


def test_tokens_that_were_appended_by_hand_have_lost_no_merge(tmp_path):
    repo = slow_gpt2(tmp_path)
    assert not found(repo.set("vocab.json", **{f"<extra_{id}>": 403 + id for id in range(99)}))


def test_a_sentencepiece_model_that_is_cut_between_pieces(tmp_path):
    repo = tiny.sentencepiece(tmp_path)
    whole = (repo.path / "tokenizer.model").read_bytes()
    cut = ModelProto(pieces=ModelProto.FromString(whole).pieces[:300]).SerializeToString()
    assert whole.startswith(cut)
    assert found(repo.write("tokenizer.model", cut)) == {"broken-file": "error"}


def test_line_ends_matter_only_where_they_change_ids(tmp_path):
    bert, llama = slow_bert(tmp_path / "bert"), tiny.sentencepiece(tmp_path / "llama")
    assert not found(bert.replace("vocab.txt", "\n", "\r\n"))
    assert found(bert.replace("vocab.txt", "\n", "\r\r\n")) == {"broken-file": "error"}
    llama.write("tokenizer.model", (llama.path / "tokenizer.model").read_bytes().replace(b"\n", b"\r\n"))
    assert "CRLF" in only(llama, static=True).message


@pytest.mark.parametrize(("build", "file"), [(slow_bert, "vocab.txt"), (tiny.byte_level, "tokenizer.json")])
def test_a_vocabulary_that_was_misread(tmp_path, build, file):
    repo = build(tmp_path)
    finding = only(repo.write(file, misread(repo.read(file))))
    assert (finding.kind, finding.severity, finding.location.file) == ("mojibake", "error", file)


def test_a_misread_token_that_was_saved_with_escapes(tmp_path):
    repo = tiny.byte_level(tmp_path).set(CONFIG, pad_token="<｜pad｜>")
    assert not found(repo)
    assert "'<｜pad｜>'" in only(repo.write(CONFIG, json.dumps(json.loads(misread(repo.read(CONFIG)))))).message


def test_the_byte_spelling_of_a_letter_is_no_mojibake(tmp_path):
    repo = tiny.byte_level(tmp_path)
    repo.add_token(next(piece for piece in repo.vocabulary() if len(piece) == 3 and piece[0] in "äåç"))
    assert not found(repo)


def test_fix_restores_a_misread_template(tmp_path):
    source = "{{ 'Ça va, 世界' }}" + tiny.CHATML
    repo = tiny.byte_level(tmp_path).set(CONFIG, chat_template=misread(source))
    assert mended(mend(repo, "load")) == {"mojibake"}
    assert repo.json(CONFIG)["chat_template"] == source
