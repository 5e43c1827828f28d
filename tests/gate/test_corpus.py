import json

import pytest

from support import tiny
from support.auditing import run_check, run_own
from tokaudit import UsageError, check
from tokaudit.corpus import read_corpus

HELLO = {"messages": [{"role": "user", "content": "Grüß dich"}]}


def corpus(folder, *lines, name="own.jsonl"):
    as_json = name != "own.txt"
    (folder / name).write_text("".join(f"{json.dumps(line) if as_json else line}\n" for line in lines), "utf-8")
    return str(folder / name)


def test_text_is_one_input_a_line_and_keeps_its_spaces(tmp_path):
    lines = (" a ", "b\u2028c\x0cd", '{"text": "e"}')
    assert read_corpus([corpus(tmp_path, *lines, name="own.txt")]).texts == lines


@pytest.mark.parametrize("name", ["own.jsonl", "pipe"])
@pytest.mark.parametrize(
    "record",
    [
        HELLO | {"id": 7, "chat_template": "x"},
        {"conversations": [{"from": "human", "value": "Grüß dich"}]},
        {"messages": [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "Grüß dich"}]}]},
    ],
)
def test_the_forms_of_a_conversation(tmp_path, record, name):
    read = read_corpus([corpus(tmp_path, {"text": "a\nb", "id": "x"}, record, {"prompt": "c", "n": 1}, name=name)])
    assert (read.texts, read.conversations) == (("a\nb", "Grüß dich", "c"), (HELLO,))


def test_a_json_array_holds_records(tmp_path):
    read = read_corpus([corpus(tmp_path, ["a", HELLO["messages"]], name="own.json")])
    assert (read.texts, read.conversations) == (("a", "Grüß dich"), (HELLO,))


def test_an_openai_tool_call_takes_the_form_that_templates_expect(tmp_path):
    call = {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "f", "arguments": '{"n": 1}'}}]}
    (read,) = read_corpus([corpus(tmp_path, {"messages": [*HELLO["messages"], call]})]).conversations
    expected = {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "f", "arguments": {"n": 1}}}]}
    assert read["messages"][1] == expected


@pytest.mark.parametrize(
    "line",
    [b"{", b"3", b'{"text": 3}', b'{"messages": []}', b'[{"role": "user"}]', b'"\\ud800"', b'"\xff"', b"[" * 9999],
    ids=range(8),
)
def test_a_wrong_line_is_named(tmp_path, line):
    (tmp_path / "own.jsonl").write_bytes(b'"fine"\n\n' + line)
    with pytest.raises(UsageError, match=r"own\.jsonl.*line 3"):
        read_corpus([str(tmp_path / "own.jsonl")])


def test_an_empty_corpus_is_refused(tmp_path):
    with pytest.raises(UsageError, match="holds no text"):
        read_corpus([corpus(tmp_path, " ", name="own.txt")])


@pytest.mark.parametrize(("name", "lines"), [("own.txt", ["one", "二"]), ("own.jsonl", ["one", HELLO])])
def test_a_corpus_saved_elsewhere_reads_the_same(tmp_path, resave, name, lines):
    clean = read_corpus([path := corpus(tmp_path, *lines, name=name)])
    resave(tmp_path / name)
    assert read_corpus([path]) == clean


def test_checks_see_the_texts_and_conversations(tmp_path):
    @check("rule")
    def rule(audit):
        audit.measure(texts=audit.texts, last=audit.conversations["corpus-1"])

    (result,) = run_own([rule], tiny.byte_level(tmp_path / "model"), corpus=corpus(tmp_path, "mine", HELLO))
    assert {"mine", "Grüß dich"} < {*result.measures["texts"]} and result.measures["last"] == HELLO


def test_a_defect_that_only_the_users_text_shows(tmp_path):
    repo = tiny.byte_level(tmp_path / "model")
    with repo.edit("tokenizer.json") as data:
        data["normalizer"] = {"type": "Replace", "pattern": {"Regex": "SKU-[0-9]{4}"}, "content": ""}
    assert run_check("text-roundtrip", repo).status == "pass"
    result = run_check("text-roundtrip", repo, corpus=corpus(tmp_path, "Order SKU-1234 today", name="own.txt"))
    assert result.status == "fail" and "SKU-" in result.findings[0].witness.text
