"""`corpus-fit` on what a trainer makes of rows: calls, reasoning, pairs, cuts, ids and labels."""

import json
import subprocess
import sys

import pyarrow
import pytest
from pyarrow import parquet
from transformers import AutoTokenizer

from support import tiny
from support.auditing import kinds, run_check
from tokaudit import audit
from tokaudit.programs.tokenizer import Tokenizer
from tokaudit_checks.model.corpus import scan

CALLS = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.reasoning_content and loop.last %}{{ "
    "m.reasoning_content }}"
    "{% endif %}{{ m.content }}{% for c in m.tool_calls or [] %}{{ c.function | tojson }}{% endfor %}<|im_end|>{% "
    "endfor %}"
)


def user(text="Hi"):
    return {"role": "user", "content": text}


def bot(text="Hello", **more):
    return {"role": "assistant", "content": text, **more}


def calling(**arguments):
    return bot("", tool_calls=[{"type": "function", "function": {"name": "find", "arguments": arguments}}])


def chat(*messages, **more):
    return {"messages": list(messages or (user(), bot())), **more}


@pytest.fixture
def repo(tmp_path):
    return tiny.byte_level(tmp_path / "model")


@pytest.fixture
def fit(repo, tmp_path):
    def run(*records, **options):
        (path := tmp_path / "own.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))
        return run_check("corpus-fit", repo, corpus=str(path), **options)

    return run


def lines(result):
    assert result.ran, result.reason
    return {each.kind: [int(place.split(":")[1]) for place in each.subjects] for each in result.findings}


def test_what_the_template_leaves_out_is_named(fit):
    tools = [{"type": "function", "function": {"name": "Hi"}}]
    result = fit(chat(), chat(user(), calling(city="Hi")), chat(tools=tools), chat(user(), bot(reasoning="Hi")))
    assert lines(result) == {"row-loses-message": [2, 3, 4]}
    assert "a tool call, the list of tools and the reasoning under 'reasoning'" in result.findings[0].message


def test_reasoning_of_earlier_turns_is_a_note(repo, fit):
    repo.write("chat_template.jinja", CALLS)
    thinking = bot(reasoning_content="So")
    result = fit(chat(user(), calling(city="Oslo")), chat(user(), thinking), chat(user(), thinking, user(), thinking))
    assert lines(result) == {"row-loses-past-reasoning": [3]} and kinds(result) == {"row-loses-past-reasoning": "note"}


def test_nulls_that_pad_other_rows_arguments(repo, fit, tmp_path):
    repo.write("chat_template.jinja", CALLS)
    rows = [chat(user(), calling(**{key: "x"})) for key in ("city", "word")]
    parquet.write_table(pyarrow.Table.from_pylist(rows), path := tmp_path / "own.parquet")
    assert lines(run_check("corpus-fit", repo, corpus=str(path))) == {"row-padded-with-nulls": [1, 2]}
    tools = [{"function": {"name": "find", "parameters": {"properties": {"city": {}}}}}]
    found = lines(fit(*rows, *(chat(user(), calling(**{key: None}), tools=tools) for key in ("city", "word"))))
    assert found["row-padded-with-nulls"] == [4]


def test_a_bad_row_is_a_finding_and_the_scan_goes_on(fit):
    blank = chat(user(), bot(" "), user(), bot()), {"prompt": "a", "completion": ""}
    result = fit(None, chat(user(None)), {"text": None, "source": "web"}, *blank, chat(user(), bot("<|im_end|>")))
    assert lines(result) == {"row-malformed": [1, 2, 3], "row-empty-answer": [4, 5], "row-holds-control": [6]}


def test_preference_pairs(fit):
    def pair(chosen, rejected, **more):
        return {"chosen": chosen, "rejected": rejected, **more}

    sound = pair([bot()], [bot("No")], prompt=[user()]), pair("b", "c", prompt="a")
    equal = pair([bot()], [bot()], prompt="Hi"), pair("b", "b ", prompt="a")
    halves = pair("b", None, prompt="a"), pair([], [bot()], prompt=[user()])
    long = pair([bot("a b " * 40 + "yes")], [bot("a b " * 40 + "no")], prompt=[user()])
    found = lines(fit(*sound, *equal, *halves, pair([user(), bot()], [user("Why"), bot("No")]), long, max_length=50))
    assert {kind: each for kind, each in found.items() if kind.startswith("pair")} == {
        "pair-equal": [3, 4],
        "pair-lacks-side": [5, 6],
        "pair-prompts-differ": [7],
        "pair-equal-when-cut": [8],
    }


def test_what_the_training_length_cuts(fit):
    long = "a b " * 40
    result = fit(chat(), chat(user(long), bot()), chat(user(), bot(long)), long, max_length=40)
    assert lines(result) == {"row-too-long": [2, 3, 4], "row-loses-answer": [2], "row-loses-turn-end": [3]}
    share = result.measures["learnt_tokens_cut"] / result.measures["learnt_tokens"]
    assert 0.4 < share < 0.8 and f"{share:.1%} of the corpus's learnt tokens" in result.findings[0].message


def test_a_new_control_token_counts_before_the_table_is_resized(repo, fit):
    tokenizer = AutoTokenizer.from_pretrained(repo.path)
    tokenizer.add_special_tokens({"additional_special_tokens": ["<|new|>"]})
    tokenizer.save_pretrained(repo.path)
    assert lines(fit("a", "a <|new|> b", vocab_size=len(tokenizer) - 1)) == {"row-holds-control": [2]}


def test_costs_go_by_the_language_column(fit):
    result = fit({"text": "the dog", "lang": "en"}, {"text": "chó đi bộ đến trường", "lang": "vi"})
    costs = {name: each["tokens_per_character"] for name, each in result.measures["languages"].items()}
    assert list(costs) == ["vi", "en"] and costs["vi"] > costs["en"]
    assert result.measures["scripts"]["Latin"]["words"] == 7


# Tokenized rows


@pytest.fixture
def row(repo):
    tokenizer = AutoTokenizer.from_pretrained(repo.path)

    def made(*messages):
        messages = list(messages or (user("the dog"), bot("the fox")))
        ids = tokenizer.apply_chat_template(messages, return_dict=False)
        asked = len(tokenizer.apply_chat_template(messages[:-1], add_generation_prompt=True, return_dict=False))
        return {"input_ids": ids, "labels": [-100] * asked + ids[asked:]}

    return made


def test_the_forms_that_trainers_leave_are_sound(fit, row):
    ids, labels = row().values()
    mask, places = [int(label != -100) for label in labels], list(range(len(ids)))
    padded = {"input_ids": ids * 2 + [0, 0], "labels": labels * 2 + [-100] * 2}
    early = [*mask[1:-1], 0]  # verl's row ends at the turn's end, and marks the token that predicts.
    result = fit(
        row() | {"source": "<|im_end|>"},
        row() | chat(user("the dog"), bot("the fox")),
        {"input_ids": ids},
        {"input_ids": ids, "completion_mask": mask},
        {"input_ids": ids * 2, "labels": labels * 2, "seq_lengths": [len(ids)] * 2},
        padded | {"attention_mask": [1] * len(ids) + [2] * len(ids) + [0, 0]},
        padded | {"attention_mask": [1] * (2 * len(ids) + 2), "position_ids": [*places, *places, 0, 0]},
        {"input_ids": ids[:-1], "loss_mask": early, "position_ids": places[:-1]},
        {"prompt_ids": ids[: mask.index(1)], "chosen_ids": ids[mask.index(1) :], "rejected_ids": ids[-3:]},
        {"input_ids": json.dumps(ids), "labels": [float(each) for each in labels]},
    )
    assert lines(result) == {}


@pytest.mark.parametrize(
    ("kind", "spoil"),
    [
        ("row-id-out-of-range", lambda ids, labels: {"input_ids": [*ids[:3], 99999, *ids[4:]]}),
        ("row-no-labels", lambda ids, labels: {"labels": [-100] * len(ids)}),
        ("row-labels-misplaced", lambda ids, labels: {"labels": [*labels[1:], -100]}),
        ("row-labels-misplaced", lambda ids, labels: {"attention_mask": [1] * (len(ids) - 1) + [0]}),
        ("row-prompt-learnt", lambda ids, labels: {"labels": ids}),
        ("row-turn-end-not-learnt", lambda ids, labels: {"labels": [*labels[:-2], -100, -100]}),
        ("row-loses-turn-end", lambda ids, labels: {"input_ids": ids[:-2], "labels": labels[:-2]}),
        ("row-departs-from-template", lambda ids, labels: chat(user("the cat"), bot("the fox"))),
        ("row-no-labels", lambda ids, labels: {"labels": []}),
        ("row-malformed", lambda ids, labels: {"labels": [None, *labels[1:]]}),
        ("row-malformed", lambda ids, labels: {"attention_mask": [1]}),
        (
            "row-no-labels",
            lambda ids, labels: {
                "input_ids": ids * 2,
                "labels": labels + [-100] * len(ids),
                "seq_lengths": [len(ids)] * 2,
            },
        ),
    ],
)
def test_a_spoiled_row_is_named_and_its_snippet_runs(fit, row, kind, spoil):
    result = fit(row(), row() | spoil(*row().values()))
    assert lines(result) == {kind: [2]} and kinds(result)[kind] != "note"
    assert subprocess.run([sys.executable, "-c", result.findings[0].reproduce], capture_output=True, check=True).stdout


def test_rows_that_are_all_learnt_whole_are_a_choice(fit, row):
    assert kinds(fit(row() | {"labels": row()["input_ids"]})) == {"row-prompt-learnt": "note"}


def test_another_tokenizers_ids_and_a_second_bos(tmp_path):
    repo = tiny.wordpiece(tmp_path / "model")
    ids = AutoTokenizer.from_pretrained(repo.path)("the dog").input_ids
    (path := tmp_path / "own.jsonl").write_text("".join(f'{{"input_ids": {each}}}\n' for each in (ids, ids[:1] + ids)))
    assert lines(run_check("corpus-fit", repo, corpus=str(path))) == {"row-second-bos": [2]}


def test_ids_that_no_text_encodes_to(repo, fit):
    tokenizer = AutoTokenizer.from_pretrained(repo.path)
    text = "the quick brown fox and the lazy dog " * 3
    letters = [id for letter in text for id in tokenizer.encode(letter)]
    assert lines(fit({"input_ids": tokenizer.encode(text)}, {"input_ids": letters})) == {"row-other-tokenizer": [2]}


# The fast encoder


@pytest.fixture
def large(tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "CHARACTERS_PER_WORKER", 1000)
    monkeypatch.setattr(scan, "BATCH_ROWS", 40)
    rows = [chat(user(f"the dog {number} é"), bot("<|im_end|>" if number == 150 else "so")) for number in range(300)]
    (path := tmp_path / "large.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in rows))
    return str(path)


def test_the_fast_encoder_gives_the_references_report(repo, large, monkeypatch):
    fast = run_check("corpus-fit", repo, corpus=large)
    monkeypatch.setattr(Tokenizer, "has_fast_encoder", False)
    slow = run_check("corpus-fit", repo, corpus=large)
    assert (fast.measures["encoder"], slow.measures["encoder"]) == ("fastokens", "reference")
    assert lines(fast) == lines(slow) == {"row-holds-control": [151]}
    assert fast.measures == slow.measures | {"encoder": "fastokens"}


def test_one_disagreement_sends_all_the_work_to_the_reference(repo, large, monkeypatch):
    sound, real = run_check("corpus-fit", repo, corpus=large), Tokenizer._fast

    def wrong(self, texts, decode):
        results = zip(texts, real(self, texts, decode), strict=True)
        return [(ids * 2 if "dog 2" in text else ids, back) for text, (ids, back) in results]

    monkeypatch.setattr(Tokenizer, "_fast", wrong)
    assert run_check("corpus-fit", repo, corpus=large).measures == sound.measures | {"encoder": "reference"}


def test_tokenizers_stand_side_by_side_in_each_format(repo, tmp_path):
    from tokaudit.report.formats import render
    from tokaudit.report.formats.view import View

    other = tiny.wordpiece(tmp_path / "other")
    rows = [{"text": "the dog", "language": "English"}, {"text": "ไทย ไทย", "language": "<b>Thai"}]
    (path := tmp_path / "own.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in rows))
    report = audit(repo.path, other.path, corpus=path, select="corpus-fit")
    text, markdown, html = (render(report, name, View()) for name in ("text", "markdown", "html"))
    own, lossy = text.partition("<b>Thai\n")[2].split("\n")[:2]
    assert own.endswith("0.0%  1.00x") and "100.0%" in lossy  # One that loses the text is not the best.
    assert "| `<b>Thai` |" in markdown and "&lt;b&gt;Thai" in html and html.count('tokens a character"><rect') == 4


def test_a_row_is_also_rendered_as_it_is_stored(repo, fit):
    repo.write("chat_template.jinja", CALLS)
    packed, spaced = calling(), calling()
    packed["tool_calls"][0]["function"]["arguments"] = '{"city": "Oslo"}'
    parts = user([{"type": "text", "text": "Hi"}])
    result = fit(
        chat(user(), bot(tool_calls=[], name=None)), chat(user(), packed), chat(parts, bot()), chat(user(), spaced)
    )
    assert lines(result) == {"row-needs-converting": [2, 3]}


def test_a_broken_conversation_is_not_taken_for_text(fit):
    broken = json.dumps(chat()["messages"])[:40], ["hi"], [{"Role": "user", "Content": "Hi"}]
    result = fit(
        chat(), *({"messages": each} for each in broken), 7, chat(user(), bot(), user(), bot() | {"role": "Bot"})
    )
    assert lines(result) == {"row-malformed": [2, 3, 4, 5], "row-unknown-role": [6]}
    assert (
        "'content', as in line 2; a number is neither a text nor a conversation, as in line 5"
        in result.findings[0].message
    )


def test_padding_without_an_attention_mask_is_not_to_be_learnt(repo, fit, row):
    pad, (ids, labels) = AutoTokenizer.from_pretrained(repo.path).pad_token_id, row().values()
    rows = ({"input_ids": ids + [pad] * 4, "labels": labels + [label] * 4} for label in (-100, pad))
    assert lines(fit(*rows)) == {"row-labels-misplaced": [2]}
