import base64
import json

import pytest
from tiktoken import Encoding
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from support import gguf_files, tiny
from support.command import tokaudit
from tokaudit.commands.vectors.document import make_vectors
from tokaudit.core.options import Options
from tokaudit.run.session import Session
from tokaudit.source.files.code import Code
from tokaudit.source.files.folder import Files


@pytest.fixture(scope="module")
def lines():
    with Session() as session:
        yield lambda target, **options: make_vectors(str(target), Options(**options), session).lines()


def parsed(text):
    header, *records = map(json.loads, text.splitlines())
    assert header["count"] == len(records)
    return header, records


def replay(records, file):
    native = Tokenizer.from_file(str(file))
    for record in records:
        if record["source"] == "parts" and "errors" in record:  # The template takes only strings.
            continue
        assert not record.keys() & {"errors", "disagree"}
        flags, ids = record.get("flags", {}), record["ids"]
        if "text" in record:
            native.encode_special_tokens = flags.get("split_special_tokens", False)
            assert native.encode(record["text"], add_special_tokens=flags.get("add_special_tokens", False)).ids == ids
        assert native.decode(ids, skip_special_tokens=False) == record["decoded"]
        stream = DecodeStream(skip_special_tokens=False)
        assert [stream.step(native, id) or "" for id in ids] == record["chunks"]


@pytest.mark.hub
def test_gpt2_replays_with_tokenizers_alone(lines):
    from huggingface_hub import hf_hub_download

    header, records = parsed(lines("openai-community/gpt2"))
    assert len(records) > 1000
    replay(records, hf_hub_download("openai-community/gpt2", "tokenizer.json", revision=header["revision"]))


def test_kimi_k3_replays_with_tiktoken_alone(lines, shared):
    folder = shared / "tokenizers/kimi-k3"
    _, records = parsed(lines(folder, trust_remote_code=True))
    rows = map(bytes.split, (folder / "tiktoken.model").read_bytes().splitlines())
    ranks = {base64.b64decode(token): int(rank) for token, rank in rows}
    named = json.loads((folder / "tokenizer_config.json").read_bytes())["added_tokens_decoder"]
    controls = range(len(ranks), len(ranks) + 256)
    special = {named.get(str(id), {}).get("content", f"<|reserved_token_{id}|>"): id for id in controls}
    native = Encoding("k3", pat_str=Code(Files(folder)).split_pattern, mergeable_ranks=ranks, special_tokens=special)
    for record in records:
        if "text" in record:
            assert native.encode(record["text"], allowed_special="all") == record["ids"]
        assert native.decode(record["ids"]) == record["decoded"]
        sent = "".join(record["chunks"])
        assert record["decoded"] == sent or (record["decoded"].startswith(sent) and record["decoded"][-1] == "\ufffd")
    assert {record["type"] for record in records} == {"text", "ids", "chat"}
    assert {record["ids"][0] for record in records if record.get("text") in special} == set(controls)


def test_what_is_covered(lines, tmp_path):
    repo = tiny.byte_level(tmp_path / "repo")
    rows = repo.json("config.json")["vocab_size"]
    (corpus := tmp_path / "own.txt").write_text("my own text\n")
    header, records = parsed(lines(repo, vocab_size=rows + 2, corpus=corpus))
    assert (header["version"], header["reference"]["path"]) == (1, "call") and header["libraries"]["tokenizers"]
    assert [each["ids"] for each in records if each["source"] == "empty-row"][::2] == [[rows], [rows + 1]]
    assert {each["text"] for each in records if each["source"] == "corpus"} == {"my own text"}
    ends = [each for each in records if each.get("text") == "<|im_end|>"]
    assert {each["flags"]["split_special_tokens"]: len(each["ids"]) > 1 for each in ends} == {False: False, True: True}
    assert any(each["type"] == "chat" and each["text"].endswith("assistant\n") for each in records)
    replay(records, repo.path / "tokenizer.json")


def test_a_seed_decides_everything_even_with_a_clock_in_the_template(lines, tmp_path):
    repo = tiny.byte_level(tmp_path).set(
        "tokenizer_config.json", chat_template="{{ strftime_now('%f') }}" + tiny.CHATML
    )
    first = lines(repo)
    assert first.isascii() and first == lines(repo) and parsed(first)[1] != parsed(lines(repo, seed=1))[1]


def test_disagreement_is_recorded(lines, tmp_path):
    repo = tiny.coded(tmp_path)
    repo.append(tiny.CODE, "\nTinyTokenizer.encode = lambda self, text, **k: self(text.lower(), **k)['input_ids']\n")
    _, records = parsed(lines(repo, trust_remote_code=True))
    by_text = {each["text"]: each for each in records if each["type"] == "text"}
    assert list(by_text["Hello"]["disagree"]) == ["encode"] and "disagree" not in by_text[""]


def test_sentencepiece_is_not_blamed_for_what_it_lacks(lines, tmp_path):
    header, records = parsed(lines(tiny.sentencepiece(tmp_path)))
    assert "sentencepiece" in header["compared"]
    assert not [each for each in records if each.get("text") in ("Hello", "<s>") and "disagree" in each]


def test_a_gguf_file(lines, tmp_path):
    header, records = parsed(lines(gguf_files.write(tmp_path / "m.gguf")))
    hello = next(each for each in records if each.get("text") == "Hello")
    assert header["reference"]["path"] == "llama.cpp" and "".join(hello["chunks"]) == hello["decoded"] == "Hello"


def test_a_broken_tokenizer_gives_no_vectors(tmp_path):
    repo, file = tiny.byte_level(tmp_path / "repo").write("tokenizer.json", "{"), tmp_path / "vectors.jsonl"
    done = tokaudit("vectors", repo, "--output", file)
    assert done.returncode == 3 and "did not load" in done.stderr and not file.exists()


def test_the_command_replaces_only_vectors(lines, tmp_path):
    repo = tiny.byte_level(tmp_path / "repo")
    before = repo.read("tokenizer.json")
    refused = tokaudit("vectors", repo, "--output", repo.path / "tokenizer.json")
    assert refused.returncode == 2 and "other than vectors" in refused.stderr and repo.read("tokenizer.json") == before
    expected, file = lines(repo), tmp_path / "vectors.jsonl"
    file.write_text(expected[:100])
    done = tokaudit("vectors", repo, "--output", file)
    assert (done.returncode, done.stdout) == (0, "") and file.read_text() == expected
