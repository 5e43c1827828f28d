import pytest

from support import tiny
from support.auditing import kinds, run_check
from support.fixing import mend, mended

CONFIG, GENERATION, SETTINGS = "config.json", "generation_config.json", "tokenizer_config.json"


def found(repo, **options):
    return kinds(run_check("stop-tokens", repo, **options))


@pytest.fixture
def repo(tmp_path):
    return tiny.byte_level(tmp_path)


def test_generation_config_wins_and_may_hold_a_list(repo):
    other, end = repo.id_of("<|endoftext|>"), repo.id_of("<|im_end|>")
    assert found(repo.set(CONFIG, eos_token_id=other).set(GENERATION, eos_token_id=[other, end])) == {}
    repo.set(CONFIG, eos_token_id=end).set(GENERATION, eos_token_id=other)
    assert found(repo) == {"turn-end-not-a-stop": "error"}


def test_the_end_comes_from_rendering_and_a_final_eos_does_not_count(repo):
    repo.add_token("<|banana|>")
    repo.set(SETTINGS, chat_template=tiny.CHATML.replace("<|im_end|>", "<|banana|>") + "{{ eos_token }}")
    (finding,) = run_check("stop-tokens", repo).findings
    assert (finding.severity, finding.subjects) == ("error", ("<|banana|>",))
    assert found(repo.remove(CONFIG).remove(GENERATION)) == {"turn-end-not-a-stop": "warning"}


def test_a_tool_call_has_its_own_end(repo):
    repo.add_token("<|call|>")
    template = (
        "{% for m in messages %}<|im_start|>{% if m.tool_calls %}{{ m.tool_calls | tojson }}<|call|>"
        "{% else %}{{ m.content }}<|im_end|>{% endif %}{% endfor %}"
    )
    (finding,) = run_check("stop-tokens", repo.set(SETTINGS, chat_template=template)).findings
    assert finding.subjects == ("<|call|>",)


def test_stop_before_the_answer(repo):
    repo.set(SETTINGS, chat_template=tiny.CHATML.partition("{% if")[0])
    repo.set(GENERATION, eos_token_id=[repo.id_of("<|im_start|>"), repo.id_of("<|im_end|>")])
    assert found(repo) == {}
    template = tiny.CHATML.replace("message['content']", "'<|endoftext|>' + message['content']")
    repo.set(SETTINGS, chat_template=template).set(
        GENERATION, eos_token_id=[repo.id_of("<|im_end|>") - n for n in (0, 2)]
    )
    assert found(repo) == {"stop-before-answer": "error"}


def test_no_turn_end(repo):
    repo.set(SETTINGS, chat_template="{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}")
    assert found(repo) == {"no-turn-end": "warning"}
    assert found(repo.set(GENERATION, stop_strings=["\nuser:"])) == {}


def test_the_next_turns_opening_may_be_the_stop_but_is_never_made_one(repo):
    repo.set(SETTINGS, chat_template="{% for m in messages %}<|im_start|>{{ m.role }}{{ m.content }}{% endfor %}")
    (finding,) = run_check("stop-tokens", repo).findings
    assert (finding.kind, finding.severity, finding.edits) == ("no-turn-end", "warning", ())
    assert "with <|im_end|>" in finding.fix and f"add {repo.id_of('<|im_start|>')} to" in finding.fix
    assert found(repo.set(GENERATION, eos_token_id=repo.id_of("<|im_start|>"))) == {}


@pytest.mark.parametrize(
    "template",
    [
        "{% for m in messages %}<|im_start|>{{ m.content }}{{ '<|end|>' if not loop.last }}{% endfor %}",
        "{% for m in messages %}<|im_start|>{{ m.content }}<|end|>{% endfor %}<|im_start|>bot",
    ],
)
def test_the_end_is_found_where_the_last_turn_is_open_or_the_next_begun(repo, template):
    repo.add_token("<|end|>")
    (finding,) = run_check("stop-tokens", repo.set(SETTINGS, chat_template=template)).findings
    assert (finding.kind, finding.subjects) == ("turn-end-not-a-stop", ("<|end|>",))


def reasoning(repo, last):
    """Reasoning and earlier answers end with `<|end|>`, and the last answer with `last`."""
    template = (
        "{% for m in messages %}<|im_start|>{{ m.role }}"
        "{% if m.thinking %} thinks {{ m.thinking }}<|end|><|im_start|>assistant{% endif %} says {{ m.content }}"
        "{{ 'LAST' if loop.last and m.role == 'assistant' else '<|end|>' }}{% endfor %}"
        "{{ '<|im_start|>assistant' if add_generation_prompt }}"
    )
    repo.add_token("<|end|>")
    return repo.set(SETTINGS, chat_template=template.replace("LAST", last))


@pytest.mark.parametrize("last", ["<|im_end|>", "<|end|>"])
def test_what_closes_reasoning_is_not_advised_as_a_stop(repo, last):
    assert found(reasoning(repo, last)) == {}


def test_a_stop_at_the_end_of_reasoning_is_taken_out(repo):
    reasoning(repo, "<|im_end|>").set(GENERATION, eos_token_id=[repo.id_of("<|im_end|>"), repo.id_of("<|end|>")])
    assert found(repo) == {"stop-before-answer": "error"}
    assert mended(mend(repo, "stop-tokens")) == {"stop-before-answer"}
    assert repo.json(GENERATION)["eos_token_id"] == [repo.id_of("<|im_end|>")]


def test_base_model(tmp_path):
    repo = tiny.sentencepiece(tmp_path)
    assert found(repo, static=True) == {}
    assert found(repo.set(GENERATION, eos_token_id=300), static=True) == {"eos-not-a-stop": "error"}
    repo.write(GENERATION, {"do_sample": True}).set(SETTINGS, pad_token="</s>")
    assert found(repo, static=True) == {"no-stop": "warning", "pad-is-eos": "note"}


def test_an_encoder_is_skipped(tmp_path):
    assert run_check("stop-tokens", tiny.wordpiece(tmp_path), static=True).status == "skip"


def test_a_stop_id_that_may_not_be_written(tmp_path):
    repo = tiny.sentencepiece(tmp_path)
    eos = repo.id_of("</s>")
    assert found(repo.set(GENERATION, suppress_tokens=[300], begin_suppress_tokens=[eos]), static=True) == {}
    assert found(repo.set(GENERATION, suppress_tokens=[300, eos]), static=True) == {"stop-suppressed": "error"}
    assert mended(mend(repo, "stop-tokens")) == {"stop-suppressed"}
    assert repo.json(GENERATION)["suppress_tokens"] == [300]


def test_a_stop_id_of_the_wrong_type_is_not_called_absent(tmp_path):
    repo = tiny.sentencepiece(tmp_path).set(GENERATION, eos_token_id="2")
    (finding,) = run_check("stop-tokens", repo, static=True).findings
    assert finding.kind == "no-stop" and "no integer" in finding.message


def test_a_turn_end_joins_the_stop_ids(repo):
    other, end = repo.id_of("<|endoftext|>"), repo.id_of("<|im_end|>")
    assert mended(mend(repo.set(GENERATION, eos_token_id=other), "stop-tokens")) == {"turn-end-not-a-stop"}
    assert repo.json(GENERATION)["eos_token_id"] == [other, end]


def test_a_turn_end_joins_the_eos_where_no_config_has_a_stop_id(repo):
    with repo.remove(GENERATION).set(SETTINGS, eos_token="<|endoftext|>").edit(CONFIG) as config:
        del config["eos_token_id"]
    assert mended(mend(repo, "stop-tokens")) == {"turn-end-not-a-stop"}
    assert repo.json(CONFIG)["eos_token_id"] == [repo.id_of("<|endoftext|>"), repo.id_of("<|im_end|>")]


def test_the_eos_replaces_stop_ids_of_ordinary_text(tmp_path):
    repo = tiny.sentencepiece(tmp_path).set(GENERATION, eos_token_id=[300, 301])
    assert mended(mend(repo, "stop-tokens")) == {"eos-not-a-stop"}
    assert repo.json(GENERATION)["eos_token_id"] == repo.id_of("</s>")


def test_no_edit_writes_a_stop_id_that_the_files_dispute(tmp_path):
    repo = tiny.sentencepiece(tmp_path).set(GENERATION, eos_token_id=300).write("added_tokens.json", {"</s>": 999})
    (finding,) = run_check("stop-tokens", repo, static=True).findings
    assert (finding.kind, finding.edits) == ("eos-not-a-stop", ())


def test_a_hidden_stop_id_is_copied(repo):
    assert mended(mend(repo.write(GENERATION, {"do_sample": True}), "stop-tokens")) == {"no-stop"}
    assert repo.json(GENERATION) == {"do_sample": True, "eos_token_id": repo.json(CONFIG)["eos_token_id"]}


def test_no_id_past_the_table_is_advised(repo):
    id = repo.add_token("<|banana|>", grow=False)
    repo.set(SETTINGS, chat_template=tiny.CHATML.replace("<|im_end|>", "<|banana|>"))
    (finding,) = run_check("stop-tokens", repo).findings
    assert "no row for <|banana|>" in finding.fix and str(id) not in finding.fix and not finding.edits


@pytest.mark.parametrize(("own", "level"), [("AutoConfig", "warning"), ("AutoModelForCausalLM", "note")])
def test_a_model_of_its_own_may_leave_generation_to_its_text_model(tmp_path, own, level):
    repo = tiny.sentencepiece(tmp_path).write(GENERATION, {"num_beams": 3})
    repo.set(CONFIG, text_config={"eos_token_id": repo.id_of("</s>")}, auto_map={own: "own.Own"})
    assert found(repo, static=True) == {"no-stop": level}
