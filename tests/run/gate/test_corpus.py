import csv
import gzip
import json
import os
import pickle
import re
import sys
import threading
import tracemalloc
from datetime import date
from functools import partial

import numpy
import pyarrow
import pytest
from pyarrow import parquet

from support import tiny
from support.auditing import run_check, run_own
from tokaudit import Blocked, UsageError, audit, check
from tokaudit.source.corpus.reading import SAMPLE_ROWS, corpus_rows, read_corpus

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
        HELLO | {"id": 7, "chat_template": "Grüß dich"},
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
    rows = corpus_rows(read_corpus([str(tmp_path / "own.jsonl")], for_audit=True))
    assert [(row.line, bool(row.malformed)) for row in rows] == [(1, False), (3, True)]


def test_a_file_with_no_sound_row_is_no_dataset(tmp_path):
    with pytest.raises(UsageError, match="at line 1: it has no list under 'messages'"):
        read_corpus([corpus(tmp_path, *[{"messages": 7, "source": "web"}] * 3)], for_audit=True)


def test_a_folder_from_save_to_disk_is_its_shards(tmp_path):
    messages = pyarrow.ExtensionArray.from_storage(pyarrow.json_(), pyarrow.array([json.dumps(ASK), json.dumps(YES)]))
    rows = pyarrow.table({"messages": pyarrow.ListArray.from_arrays([0, 2], messages)})
    (tmp_path / "train").mkdir()
    for name in ("data-00001-of-00002.arrow", "data-00000-of-00002.arrow", "cache-1.arrow"):
        with pyarrow.ipc.new_stream(tmp_path / "train" / name, rows.schema) as writer:
            writer.write(rows)
    read = read_corpus([str(tmp_path)])
    assert [file.path.name[:10] for file in read.files] == ["data-00000", "data-00001"]
    assert read.conversations == ({"messages": [ASK, YES]},)


def test_a_folder_is_not_followed_out_of_itself(tmp_path):
    (folder := tmp_path / "rows").mkdir()
    with pytest.raises(UsageError, match="no Arrow, Parquet or JSON Lines"):
        read_corpus([str(folder)])
    (folder / "a.jsonl").symlink_to(corpus(tmp_path, "private"))
    with pytest.raises(UsageError, match="leads out"):
        read_corpus([str(folder)])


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


def turn(role, content):
    return {"role": role, "content": content}


ASK, YES, NO = turn("user", "Ask"), turn("assistant", "Yes"), turn("assistant", "No")


@pytest.mark.parametrize(
    "record",
    [
        {"chosen": [ASK, YES], "rejected": [ASK, NO]},
        {"prompt": "Ask", "chosen": [ASK, YES], "rejected": [ASK, NO], "messages": [ASK, YES], "score": 1.5},
        {"prompt": [ASK], "chosen": [YES], "rejected": [NO]},
        {"prompt": "Ask", "chosen": [YES], "rejected": [NO]},
        {"prompt": [ASK], "chosen": "Yes", "rejected": "No"},
        {"messages": [ASK, YES], "chosen": YES, "rejected": NO},
        {
            "conversations": [{"from": "human", "value": "Ask"}],
            "chosen": {"from": "gpt", "value": "Yes"},
            "rejected": NO,
        },
        {"input": {"messages": [ASK]}, "preferred_output": [YES], "non_preferred_output": [NO]},
        {"chosen": json.dumps([ASK, YES]), "rejected": json.dumps([ASK, NO])},
        {"data": [{"prompt": [ASK], "completion": [YES]}, {"dialogs": [[ASK, NO]]}]},
    ],
)
def test_preference_data_gives_both_whole_conversations(tmp_path, record):
    read = read_corpus([corpus(tmp_path, record)])
    assert (read.rows, read.texts) == (1, ("Ask", "Yes", "No"))
    assert read.conversations == ({"messages": [ASK, NO]}, {"messages": [ASK, YES]})


@pytest.mark.parametrize(
    "record",
    [
        {"prompt": "a", "chosen": "b", "rejected": "c d"},
        {"id": "row-1", "translation": {"en": "a", "de": "b", "id": "c d"}},
        {"text": "a", "meta": {"title": "b", "pages": [[1, {"note": "c d"}]]}},
        {"text": ["a", "b"], "cast": [{"role": "c d"}]},
        {"mail": [{"from": "me", "subject": "a", "body": "b"}], "messages": ["c d"]},
    ],
)
def test_every_nested_string_is_a_text(tmp_path, record):
    read = read_corpus([corpus(tmp_path, record)])
    assert (read.texts, read.conversations) == (("a", "b", "c d"), ())


def test_what_lies_beside_a_messages_content_is_text_too(tmp_path):
    parts = [{"type": "thinking", "thinking": "e"}, {"type": "image_url", "image_url": {"url": "data:"}}, "b"]
    calls = [{"id": "1", "function": {"name": "f", "arguments": '{"query": "c"}'}}]
    answer = turn("assistant", parts) | {"tool_calls": calls, "reasoning_content": "d"}
    assert read_corpus([corpus(tmp_path, {"system": "a", "messages": [answer]})]).texts == tuple("abcde")


def test_json_in_a_pipe_is_never_taken_for_lines_of_text(tmp_path):
    (pipe := tmp_path / "pipe").write_text(json.dumps([{"text": "é"}, "b"], indent=2))
    assert read_corpus([str(pipe)]).texts == ("é", "b")
    pipe.write_text('{"text": "a"}\n{"text": "cut')
    with pytest.raises(UsageError, match="line 2"):
        read_corpus([str(pipe)])


def test_the_wrong_line_of_an_indented_array_is_named(tmp_path):
    (tmp_path / "own.json").write_text('[\n  "a",\n  b\n]')
    with pytest.raises(UsageError, match="line 3"):
        read_corpus([str(tmp_path / "own.json")])


@pytest.mark.parametrize("name", ["own.txt", "own.jsonl"])
@pytest.mark.parametrize(
    ("content", "says"),
    [
        (b"version https://git-lfs.github.com/spec/v1\r\noid sha256:00\r\nsize 9\r\n", "Git LFS pointer.*git lfs pull"),
        (b"PAR1\x15\x04\x15\x10PAR1", "damaged Parquet"),
        (gzip.compress(b'"a"', mtime=0)[:-9], "damaged gzip"),
    ],
    ids=["lfs", "parquet", "gzip"],
)
def test_a_file_that_is_not_the_text_is_named(tmp_path, name, content, says):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UsageError, match=f"{name} is a {says}"):
        read_corpus([str(tmp_path / name)])


def test_the_report_says_how_much_was_read(tmp_path):
    model, quick = tiny.byte_level(tmp_path / "model"), {"static": True, "select": "id-range"}
    own = corpus(tmp_path, "Ask", {"prompt": [ASK], "chosen": [YES], "rejected": [NO]})
    (notice,) = audit(model, corpus=own, **quick).notices
    assert notice.startswith("Read 2 rows of the corpus: 3 texts and 2 conversations")
    assert "not checked row by row" in notice
    assert "not checked" not in audit(model, corpus=own, select="corpus-fit").notices[0]
    assert audit(model, **quick).notices == ()


def test_a_corpus_that_cannot_be_checked_is_no_pass(tmp_path):
    model, own = tiny.byte_level(tmp_path / "model"), corpus(tmp_path, HELLO)
    (template := tmp_path / "chat.jinja").write_text(tiny.CHATML)
    for target, options, remedy in ((model, {"static": True}, "Leave out --static"), (template, {}, "--template")):
        report = audit(target, corpus=own, select="load,corpus-fit", **options)
        assert report.exit_code == 3 and remedy in report.audits[0].check("corpus-fit").reason
        assert audit(target, select="load,corpus-fit", **options).exit_code == 0


def rows_of(path):
    return [(row.unit, row.line, *row.texts) for row in corpus_rows(read_corpus([str(path)]))]


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "a\n\nb\n", [("line", 1, "a"), ("line", 3, "b")]),
        ("a.jsonl", '\n"a"\n{"text": "b"}', [("line", 2, "a"), ("line", 3, "b")]),
        ("a.json", '[\n"a",\n\n{"text": "b"}]', [("record", 1, "a"), ("record", 2, "b")]),
        ("a.json", '{\n"text": "a"\n}\n{\n"text": "b"\n}', [("line", 1, "a"), ("line", 4, "b")]),
        ("a.csv", 'id,text\n1,"a,\n""b"""\n,\n2,c\n', [("line", 2, 'a,\n"b"'), ("line", 5, "c")]),
        ("a.csv", "sep=;\nID;Text\n1;a, b\n", [("line", 3, "a, b")]),
        ("a.csv", "text,text\na,b\n", [("line", 2, "a", "b")]),
        ("a.csv", "No header here.\nb\n", [("line", 1, "No header here."), ("line", 2, "b")]),
        ("a.csv", 'de, en\na, "b, c"\n', [("line", 2, "a", "b, c")]),
        ("a.tsv", 'de\ten\n"a\t"b," c\n', [("line", 2, '"a', '"b," c')]),
        ("a.tsv", 'de\ten\n"a\nb"\tc\n', [("line", 2, "a\nb", "c")]),
        ("a.tsv", "de\ten\na, b\tc\n", [("line", 2, "a, b", "c")]),
    ],
)
def test_each_row_has_its_place(tmp_path, name, content, expected, packed):
    path = tmp_path / (name + ".gz" * packed)
    path.write_bytes(gzip.compress(content.encode()) if packed else content.encode())
    assert rows_of(path) == expected


@pytest.mark.parametrize(
    "content", ["text\na, b\n", "My export\nid;text\n1;a\n", 'text\n"a\nb\n', "Export,\nid,text\n"]
)
def test_an_ambiguous_table_is_refused(tmp_path, content):
    (path := tmp_path / "a.csv").write_text(content)
    with pytest.raises(UsageError, match="line 2"):
        read_corpus([str(path)])


def table(folder, **cells):
    with (folder / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([cells, cells.values()])
    return read_corpus([str(folder / "a.csv")])


def as_numpy_prints(messages):
    return str(numpy.array(messages))


@pytest.mark.parametrize("column", ["messages", "conversation", "text"])
@pytest.mark.parametrize(
    "spell", [json.dumps, repr, as_numpy_prints, partial(json.dumps, indent=2), lambda turns: str({"messages": turns})]
)
def test_a_cell_may_hold_messages(tmp_path, column, spell):
    messages = [{"name": "Ann", **ASK}, YES | {"content": "It's {a}\n {b} and array([1], dtype=object)"}]
    assert table(tmp_path, **{column: spell(messages)}).conversations == ({"messages": messages},)


def test_cells_may_hold_tools_and_calls_as_pandas_writes_them(tmp_path):
    call, tools = {"type": "function", "function": {"name": "f", "arguments": {"n": 1}}}, [{"name": "f"}]
    cell = as_numpy_prints([ASK, YES | {"tool_calls": numpy.array([call])}])
    expected = {"messages": [ASK, YES | {"tool_calls": [call]}], "tools": tools}
    assert table(tmp_path, chat=cell, tools=repr(tools)).conversations == (expected,)


@pytest.mark.parametrize("cell", ['[{"name": "Ann"}]', "{'a': 1", '[{"role": "admin"}]', "[1] is a note"])
def test_other_data_in_a_cell_is_text(tmp_path, cell):
    assert table(tmp_path, text=cell).texts == (cell,)


@pytest.mark.parametrize("damage", [lambda cell: cell[:-5], lambda cell: re.sub(r"""["'](\w+)["']""", r"“\1”", cell)])
@pytest.mark.parametrize("spell", [json.dumps, repr])
def test_messages_that_a_spreadsheet_damaged_are_refused(tmp_path, spell, damage):
    with pytest.raises(UsageError, match="line 2: its messages are neither JSON nor"):
        table(tmp_path, conversation=damage(spell([ASK, YES])))


def test_messages_in_a_json_string_are_read_under_any_key_but_text(tmp_path):
    packed = json.dumps([ASK, YES])
    read = read_corpus([corpus(tmp_path, {"dialogue": packed}, {"text": packed})])
    assert (read.conversations, read.texts) == (({"messages": [ASK, YES]},), ("Ask", "Yes", packed))


def test_parquet_is_read_by_its_extra(tmp_path, monkeypatch):
    records = [{"messages": [ASK, answer], "image": b"\xff", "day": date(2024, 1, 2)} for answer in (YES, NO)]
    parquet.write_table(pyarrow.Table.from_pylist(records), path := tmp_path / "a.parquet", row_group_size=1)
    assert rows_of(path) == [("record", 1, "Ask", "Yes"), ("record", 2, "Ask", "No")]
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(UsageError, match=r"pip install 'tokaudit\[parquet\]'"):
        read_corpus([str(path)])


def test_times_that_python_cannot_hold_are_passed_over(tmp_path):
    time = pyarrow.timestamp("ns")
    turn = pyarrow.struct({"role": pyarrow.string(), "content": pyarrow.string(), "at": time})
    schema = pyarrow.schema({"messages": pyarrow.list_(turn), "at": time, "day": pyarrow.date32()})
    records = [{"messages": [ASK | {"at": 1}, answer], "at": 1, "day": 2**30} for answer in (YES, NO)]
    parquet.write_table(pyarrow.Table.from_pylist(records, schema), path := tmp_path / "a.parquet")
    assert rows_of(path) == [("record", 1, "Ask", "Yes"), ("record", 2, "Ask", "No")]


def test_a_large_corpus_is_sampled_by_seed_and_streamed_whole(tmp_path):
    texts = [f"row {number}" for number in range(2 * SAMPLE_ROWS)]
    names = [corpus(tmp_path, *texts)]
    read = read_corpus(names, seed=1, deep=False)
    assert (read.rows, len(read.texts)) == (len(texts), SAMPLE_ROWS) and "seeded sample" in read.notice
    assert read == read_corpus(names, seed=1, deep=False) != read_corpus(names, seed=2, deep=False)
    assert [row.texts[0] for row in corpus_rows(read)] == texts == list(read_corpus(names, deep=True).texts)
    left_out = min({*texts} - {*read.texts})
    corpus(tmp_path, *(text.replace("row", "wor") if text == left_out else text for text in texts))
    edited = read_corpus(names, seed=1, deep=False)
    assert edited.texts == read.texts and repr(edited) != repr(read)


LARGE = [{"text": f'{number} "é😀" ' * 100} for number in range(3000)]


def test_an_array_on_one_line_is_streamed(tmp_path):
    (path := tmp_path / "a.json").write_text(json.dumps(LARGE * 4))
    read = read_corpus([str(path)], deep=False)
    tracemalloc.start()
    same = [row.texts == (record["text"],) for row, record in zip(corpus_rows(read), LARGE * 4, strict=True)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert all(same) and peak < path.stat().st_size
    path.write_text("[]")
    with pytest.raises(Blocked, match="has changed"):
        next(corpus_rows(read))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("records", [LARGE[:2], LARGE], ids=["small", "large"])
def test_a_pipe_is_streamed_again_from_pickled_options(tmp_path, records):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["\n".join(map(json.dumps, records))]).start()
    read = read_corpus([str(pipe)], deep=False)
    assert [{"text": row.texts[0]} for row in corpus_rows(pickle.loads(pickle.dumps(read)))] == records


def test_a_wrong_byte_far_into_a_file_is_named(tmp_path):
    (path := tmp_path / "a.txt").write_bytes(b"fine\n" * 9000 + b"\xff\n" + b"fine\n" * 9000)
    with pytest.raises(UsageError, match="line 9001: it is not UTF-8 text"):
        read_corpus([str(path)])


@pytest.mark.parametrize("place", [0, 500, 1000])
def test_one_very_long_row_does_not_crowd_out_the_rest(tmp_path, place):
    texts = [f"row {number}" for number in range(1000)]
    texts.insert(place, "word " * 200_000)
    assert 990 < read_corpus([corpus(tmp_path, *texts)], deep=False).sampled <= 1000


def test_a_tables_columns_of_ids_may_be_named_in_words(tmp_path):
    (row,) = corpus_rows(table(tmp_path, **{"Input IDs": "[1, 2]", "Labels": "[-100, 2.0]"}))
    assert [(each.ids, each.learnt) for each in row.tokenized] == [([1, 2], [False, True])]
