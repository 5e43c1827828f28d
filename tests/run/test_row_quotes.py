import csv
import gzip
import io
import json

import pyarrow
import pytest
from pyarrow import parquet

import tokaudit
from support import tiny
from support.auditing import reproduce, run_check
from tokaudit import Need, check, error, show
from tokaudit.report.formats import render
from tokaudit.source.corpus.reading import LONGEST_ROW, corpus_rows, read_corpus
from tokaudit.testing import run_audit

SECRET = "The patient, CANARY, was admitted\non a Tuesday with a fever."
TOOLS = [{"type": "function", "function": {"name": "f", "description": "Looks CANARY up."}}]
CHAT = {"messages": [{"role": "user", "content": SECRET}, {"role": "assistant", "content": "Hi CANARY"}]}
SHAREGPT = {"conversations": [{"from": "human", "value": SECRET}, {"from": "gpt", "value": "Hi CANARY"}]}
ON_TUESDAY = "{% for m in messages if 'Tuesday' in m.content %}BODY{% endfor %}"


@pytest.fixture
def repo(tmp_path):
    return tiny.byte_level(tmp_path / "model")


def corpus(folder, *records):
    (path := folder / "own.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return str(path)


def published(result):
    report = tokaudit.Report((result,))
    return "".join(render(report, form) for form in ("text", "json", "html", "sarif", "markdown", "github", "junit"))


def prints(script, expected):
    reproduce(script, "", {"decoded": {"": expected}})


@pytest.mark.parametrize("record", [CHAT, CHAT | {"tools": TOOLS}, SHAREGPT, {"chat": json.dumps(CHAT["messages"])}])
@pytest.mark.parametrize("body", ["{{ m.missing.key }}", "{{ raise_exception('Bad: ' + m.content) }}"])
def test_a_conversation_that_fails_is_named_and_read_from_its_file(repo, tmp_path, record, body):
    repo.write("chat_template.jinja", ON_TUESDAY.replace("BODY", body) + tiny.CHATML)
    result = run_audit(repo, corpus=corpus(tmp_path, "Hello", record), select="chat-template,corpus-fit")
    found = [each for each in result.findings if "line 2 of" in each.message]
    assert {each.kind for each in found} == {"row-breaks-template", *["render-fails"] * ("missing" in body)}
    assert "CANARY" not in published(result)
    for each in found:
        assert each.witness.messages[0] == {"role": "user", "content": "…"}
        reproduce(each.reproduce, each.message, vars(each.witness))


@check("careless", needs=[Need.CHAT])
def careless(audit):
    """Quotes its input wherever it can."""
    path = audit.tokenizer.path
    for given in (*audit.texts, *audit.prompts):
        if "CANARY," in given:
            witness = show(given, path, decode=True)
            yield error("quoted", f"See {given}", fix=f"Mend {given}", subjects=[given], witness=witness)
    raise KeyError(SECRET)


def test_no_check_can_copy_a_text_or_a_prompt(repo, tmp_path):
    result = run_audit(repo, [careless], corpus=corpus(tmp_path, {"messages": CHAT["messages"][:1]}))
    text, prompt = result.findings
    assert "CANARY" not in published(result) and not text.witness.results
    assert text.message.endswith(f"It shows on line 1 of {tmp_path / 'own.jsonl'}.")
    prints(text.reproduce, SECRET)
    prints(prompt.reproduce, f"<|im_start|>user\n{SECRET}<|im_end|>\n<|im_start|>assistant\n")


def test_a_finding_on_the_audits_own_input_stays_whole_though_a_row_repeats_it(repo, tmp_path):
    repo.write("chat_template.jinja", tiny.CHATML.replace("in messages", "in messages if message.role != 'system'"))
    alone = run_check("chat-template", repo).findings
    repeated = {"messages": alone[0].witness.messages, "kind": "conversation", "topic": "question"}
    assert run_check("chat-template", repo, corpus=corpus(tmp_path, repeated, SECRET)).findings == alone


def test_a_shrunk_text_is_the_piece_at_fault(repo, tmp_path):
    with repo.edit("tokenizer.json") as data:
        data["normalizer"] = {"type": "Replace", "pattern": {"Regex": "Tuesday"}, "content": ""}
    result = run_audit(repo, corpus=corpus(tmp_path, CHAT, f"{SECRET} <|im_end|> More."), select="corpus-fit")
    assert {each.witness.text for each in result.findings} == {"Tuesday", "<|im_end|>"}
    assert "CANARY" not in published(result) and all("own.jsonl'" in each.reproduce for each in result.findings)


def test_a_row_outside_the_sample_is_not_copied_either(repo, tmp_path, monkeypatch):
    monkeypatch.setattr("tokaudit.source.corpus.reading.SAMPLE_ROWS", 1)
    repo.set("tokenizer_config.json", model_max_length=200)
    own = corpus(tmp_path, "a", "b", "word " * 4000 + "CANARY", {"messages": CHAT["messages"][:1]}, CHAT)
    result = run_check("corpus-fit", repo, corpus=own)
    assert [each.subjects for each in result.findings] == [("own.jsonl:3",), ("own.jsonl:4",)]
    assert "CANARY" not in repr(result) and len(repr(result)) < 5000


def test_diff_names_the_row_and_shows_where_the_prompts_part(repo, tmp_path):
    new = tiny.byte_level(tmp_path / "new").write("chat_template.jinja", tiny.CHATML + ON_TUESDAY.replace("BODY", "!"))
    (note,) = tokaudit.diff(repo, new, corpus=corpus(tmp_path, CHAT | {"tools": TOOLS})).notes
    assert "line 1 of" in note.message and note.witness.decoded == {"old": "…", "new": "…!…"}
    assert "CANARY" not in repr(note)


def test_an_oversized_row_is_reported_and_never_tried(repo, tmp_path):
    own = corpus(tmp_path, "a b " * (LONGEST_ROW // 4) + "c", "Hello")
    result = run_check("corpus-fit", repo, corpus=own)
    assert [(each.kind, each.subjects) for each in result.findings] == [("row-oversized", ("own.jsonl:1",))]
    assert result.ran and result.measures["lengths"]["max"] < 10
    with pytest.raises(tokaudit.UsageError, match="line 1: it has over 1,000,000 characters"):
        tokaudit.diff(repo, repo, corpus=own)
    assert len(read_corpus([corpus(tmp_path, "a" * LONGEST_ROW)]).texts) == 1


def as_table(spell, **form):
    csv.writer(file := io.StringIO(), **form).writerows([["id", "Chat"], [1, "a\nb"], [2, spell(CHAT["messages"])]])
    return file.getvalue().encode()


def as_parquet():
    parquet.write_table(
        pyarrow.Table.from_pylist([CHAT, CHAT | {"messages": CHAT["messages"][:1]}]), file := io.BytesIO()
    )
    return file.getvalue()


FILES = {
    "a.txt": "a\r\n\r\nGrüß dich\r\n".encode("utf-16"),
    "a.jsonl.gz": gzip.compress(f'"a"\n\n{json.dumps(CHAT)}\n'.encode("utf-8-sig")),
    "array.json": json.dumps(["a", CHAT], indent=1).encode(),
    "chats.json": json.dumps([CHAT["messages"]], indent=1).encode(),
    "chat.json": json.dumps(CHAT["messages"], indent=1).encode(),
    "objects.json": "\n".join(json.dumps(each, indent=1) for each in (SHAREGPT, CHAT)).encode(),
    "json.csv": as_table(json.dumps, delimiter=";"),
    "python.tsv": as_table(repr, delimiter="\t"),
    "a.parquet": as_parquet(),
}


@pytest.mark.parametrize("name", FILES)
def test_a_snippet_reads_a_row_of_any_format(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    *_, row = corpus_rows(read_corpus([str(tmp_path / name)]))
    exec(row.reader("record"), found := {})
    assert found["record"] == row.record
