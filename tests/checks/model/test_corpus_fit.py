import json

import pytest

from support import tiny
from support.auditing import kinds, run_check
from tokaudit_checks.model.corpus import scan as corpus_scan
from tokaudit_checks.model.corpus.figures import Scripts

MASKED = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.role == 'assistant' and not m.hidden %}"
    "{%- generation -%} {{ m.content }}<|im_end|>{% endgeneration %}{% else %}{{ m.content }}<|im_end|>{% endif %}"
    "{% endfor %}"
)
FORMATTED = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n{}<|im_end|>\n"


def chat(answer="Hello", role="assistant", **more):
    return {"messages": [{"role": "user", "content": "Hi"}, {"role": role, "content": answer, **more}]}


def fit(repo, tmp_path, *records, **options):
    (path := tmp_path / "own.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return run_check("corpus-fit", repo, corpus=str(path), **options)


def lines(result):
    return {each.kind: [int(place.split(":")[1]) for place in each.subjects] for each in result.findings}


@pytest.fixture
def repo(tmp_path):
    return tiny.byte_level(tmp_path / "model")


def test_it_is_skipped_without_a_corpus(repo):
    assert run_check("corpus-fit", repo).status == "skip"


def test_a_sound_corpus_is_measured(repo, tmp_path):
    result = fit(repo, tmp_path, chat(), "The dog", "Привет, мир! 你好", {"prompt": "a", "completion": " b"})
    assert (result.status, result.findings, result.measures["rows"]) == ("pass", (), 4)
    assert {name: each["words"] for name, each in result.measures["scripts"].items()} == {
        "Latin": 6,
        "Cyrillic": 2,
        "Han": 2,
    }
    assert result.headline.startswith("4 rows: median")


def test_control_tokens_are_named_by_line_across_batches(repo, tmp_path, monkeypatch):
    monkeypatch.setattr(corpus_scan, "BATCH_ROWS", 2)
    fine = [chat("<|im_end"), FORMATTED.format("Hello"), {"prompt": "a", "completion": "b<|im_end|>"}]
    bad = [chat("word " * 50 + "<|im_end|>"), "a<|im_start|>b", FORMATTED.format("a<|im_end|>b")]
    result = fit(repo, tmp_path, *fine, *bad)
    assert lines(result) == {"row-holds-control": [4, 5, 6]} and kinds(result) == {"row-holds-control": "warning"}
    assert "lines 4, 5 and 6 of" in result.findings[0].message


def test_the_limit_counts_framing_and_both_halves_of_a_pair(tmp_path):
    repo = tiny.wordpiece(tmp_path / "model")
    result = fit(repo, tmp_path, "a " * 510, "a " * 511, {"prompt": "a " * 300, "completion": "a " * 300})
    assert lines(result) == {"row-too-long": [2, 3]}
    assert result.measures["lengths"] == {"min": 512, "median": 513, "p90": 602, "p99": 602, "max": 602}


def test_columns_named_after_the_speakers_are_one_row(tmp_path):
    result = fit(tiny.wordpiece(tmp_path / "model"), tmp_path, {"user": "a " * 300, "assistant": "a " * 300})
    assert lines(result) == {"row-too-long": [1]}


def test_unknown_text_is_lost_and_case_is_not(tmp_path):
    result = fit(tiny.wordpiece(tmp_path / "model"), tmp_path, "The  DOG", "the ไทย", "[CLS] the dog")
    assert lines(result) == {"row-loses-text": [2], "row-second-bos": [3]}
    assert {name: each["unknown_share"] for name, each in result.measures["scripts"].items()} == {"Latin": 0, "Thai": 1}


def test_text_that_a_normalizer_deletes_is_lost(repo, tmp_path):
    with repo.edit("tokenizer.json") as data:
        data["normalizer"] = {"type": "Replace", "pattern": {"Regex": "SKU-[0-9]{4}"}, "content": ""}
    assert lines(fit(repo, tmp_path, "SKU-12", chat("Order SKU-1234"))) == {"row-loses-text": [2]}


def test_rows_that_the_template_refuses_or_cuts(repo, tmp_path):
    refusal = "{% if messages[-1].role == 'bot' %}{{ raise_exception('No such role') }}{% endif %}"
    repo.write(
        "chat_template.jinja", refusal + tiny.CHATML.replace("in messages", "in messages if message.role != 'system'")
    )
    ruled = {"messages": [{"role": "system", "content": "Be brief"}, *chat()["messages"]]}
    result = fit(repo, tmp_path, chat(), chat(role="bot"), ruled)
    assert lines(result) == {"row-breaks-template": [2], "row-loses-message": [3]}


def test_an_empty_mask(repo, tmp_path):
    repo.write("chat_template.jinja", MASKED)
    result = fit(repo, tmp_path, chat(), chat(role="user"), chat(" "), chat(hidden=True))
    assert lines(result) == {"row-empty-mask": [2, 3, 4]} and kinds(result) == {"row-empty-mask": "warning"}


def test_prompts_alone_are_a_note(repo, tmp_path):
    assert kinds(fit(repo, tmp_path, chat(role="user"))) == {"row-empty-mask": "note"}


def test_conversations_need_a_template(tmp_path):
    assert lines(fit(tiny.wordpiece(tmp_path / "model"), tmp_path, "the", chat())) == {"rows-need-template": [2]}


def test_a_row_that_cannot_be_encoded(tmp_path):
    repo = tiny.wordpiece(tmp_path / "model")
    with repo.edit("tokenizer.json") as data:
        data["model"]["unk_token"] = "[NONE]"
    repo.set("tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast")
    assert lines(fit(repo, tmp_path, "the", "ไทย")) == {"row-not-encoded": [2]}


def test_a_text_is_cut_where_its_script_changes():
    runs = [("Latin", "1. Say", 2), ("Japanese", " 日本です,", 4), ("Cyrillic", " да!", 1)]
    assert list(Scripts().runs("1. Say 日本です, да!")) == runs


def test_the_base_is_measured_on_the_same_texts(repo, tmp_path):
    tiny.wordpiece(base := tmp_path / "base")
    measures = fit(repo, tmp_path, "the ไทย", base=str(base)).measures
    assert [each["scripts"]["Thai"]["unknown_share"] for each in (measures, measures["base"])] == [0, 1]


def test_a_formatted_chat_may_repeat_the_only_marker_that_is_a_token(repo, tmp_path):
    turn = "{% if m.role == 'assistant' %}{{ m.content }}<|im_end|>{% else %}[INST] {{ m.content }} [/INST]{% endif %}"
    repo.write("chat_template.jinja", "{% for m in messages %}" + turn + "{% endfor %}")
    assert lines(fit(repo, tmp_path, "[INST] a [/INST]b<|im_end|>" * 2, "a<|im_end|>b")) == {"row-holds-control": [2]}


def test_a_large_corpus_has_every_row_judged_and_its_scripts_sampled(repo, tmp_path, monkeypatch):
    monkeypatch.setattr(corpus_scan, "SCRIPT_CHARACTERS", 2000)
    rows = [chat(f"The dog {number}") if number % 2 else f"The fox {number}" for number in range(1300)]
    rows[700], rows[1299] = "a <|im_start|> b", chat("a <|im_start|> b")
    result = fit(repo, tmp_path, *rows)
    assert lines(result) == {"row-holds-control": [701, 1300]}
    sampled = result.measures["sampled_rows_for_scripts"]
    assert 50 < sampled["tried"] < 400 < sampled["of"] == 1300
    assert "sampled_rows_for_scripts" not in fit(repo, tmp_path, *rows, deep=True).measures


def test_a_check_that_searches_a_sample_of_the_corpus_says_so(repo, tmp_path, monkeypatch):
    monkeypatch.setattr("tokaudit.source.corpus.reading.SAMPLE_CHARACTERS", 100)
    (path := tmp_path / "own.txt").write_text("".join(f"The dog {number}\n" for number in range(10, 60)))
    result = run_check("text-roundtrip", repo, corpus=str(path))
    assert result.measures["sampled_rows"] == {"tried": 10, "of": 50}
    assert result.caveats == ("Tried 10 of 50 rows of the corpus. --deep tries all.",)
    assert "sampled_rows" not in run_check("vocabulary", repo, corpus=str(path)).measures
