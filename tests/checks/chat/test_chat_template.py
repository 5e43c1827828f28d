import json

import pytest

from support import tiny
from support.auditing import kinds, run_check
from support.tiny import CHATML

CONFIG = "tokenizer_config.json"
LOOP, CONTENT = "{% for message in messages %}", "message['content']"
PROMPT = "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
PARTS = "(message['content'] | map(attribute='text') | join)"


def changed(old, new):
    assert old in CHATML
    return CHATML.replace(old, new)


def only(condition):
    return changed(LOOP, f"{{% for message in messages if {condition} %}}")


def checked(path, template, files=None, **options):
    repo = tiny.byte_level(path).set(CONFIG, chat_template=template)
    for name, content in (files or {}).items():
        repo.write(name, content)
    return run_check("chat-template", repo, **options)


CALLS = "(message.tool_calls | tojson if message.tool_calls else '')"
WITH_CALLS = changed(CONTENT, f"(message.content or '') + {CALLS}")
HEALTHY = {
    "chatml": CHATML,
    "refusal": changed(LOOP, LOOP + "{% if message.role == 'system' %}{{ raise_exception('No') }}{% endif %}"),
    "clock": "{{ strftime_now('%d %b %Y %H:%M:%S.%f') }}" + CHATML,
    "extensions": changed(LOOP, LOOP + "{%- generation %}{% endgeneration -%}{% if false %}{% break %}{% endif %}"),
    "closing-eos": changed("{% endif %}", "{% else %}{{ eos_token }}{% endif %}"),
    "no-header": LOOP + "{{ message.content + eos_token if message.role == 'assistant' "
    "else '[INST] ' + message.content.strip() + ' [/INST]' }}{% endfor %}",
    "tools-as-json": "{% if tools %}{{ tools | tojson(indent=2) }}{% endif %}" + WITH_CALLS,
    "tools-in-prose": "{# No tools or tool_calls yet. #}" + CHATML,
}
FAULTY = {
    "unclosed": (changed("{% endfor %}", ""), "syntax", "error"),
    "unknown-filter": (changed(CONTENT, CONTENT + " | tidy"), "syntax", "error"),
    "misspelt-end": (changed("<|im_end|>", "<|im_stop|>"), "marker-not-token", "error"),
    "foreign-end": (changed("<|im_end|>", "</s>"), "marker-not-token", "error"),
    "mangled-start": (changed("<|im_start|>", "<|im_start>"), "marker-not-token", "error"),
    "accident": ("{{ messages[1].role + '' if messages[1].x }}" + CHATML, "render-fails", "error"),
    "tool-accident": ("{% if tools %}{{ '' + tools[0] }}{% endif %}" + CHATML, "render-fails", "warning"),
    "refuses-all": ("{{ raise_exception('No') }}", "refuses-all", "error"),
    "wants-a-key": ("{{ raise_exception('Give a lang_code.') if not lang_code }}" + CHATML, "refuses-all", "warning"),
    "one-turn-only": ("{{ raise_exception('No') if messages | length > 2 }}" + CHATML, "refuses-all", "warning"),
    "lists-tools-only": ("{% if tools %}{{ tools | tojson }}{% endif %}" + CHATML, "message-dropped", "warning"),
    "system-or-tools": (
        "{{ tools | tojson if tools }}"
        + WITH_CALLS.replace(LOOP, LOOP + "{% if tools and message.role == 'system' %}{% continue %}{% endif %}"),
        "message-dropped",
        "warning",
    ),
    "key-not-value": (changed(CONTENT, CONTENT + " + message.get('name', '')[:0]"), "render-fails", "warning"),
    "prints-null": (
        changed(
            LOOP,
            LOOP + "{{ message.reasoning_content if 'reasoning_content' in message and "
            "not message.reasoning_content }}",
        ),
        "python-value",
        "warning",
    ),
    "empty-calls": (
        WITH_CALLS.replace("if message.tool_calls", "if message.tool_calls is defined and message.tool_calls != none"),
        "equal-requests-differ",
        "warning",
    ),
    "open-default-system": ("{{ '<|im_start|>system\\nHi.\\n' }}" + CHATML, "turn-unbalanced", "warning"),
    "prompt-inside-a-token": (
        changed("'\\n' + message", "'\\n' + (' the ' if message.role == 'assistant' else '') + message")
        .replace("assistant\\n'", "assistant\\n the '")
        .replace(" the ' if", " the ' if"),
        "generation-prompt-differs",
        "warning",
    ),
    "parts-only": (changed(CONTENT, PARTS), "needs-parts", "error"),
    "no-system": (only("message.role != 'system'"), "message-dropped", "warning"),
    "no-late-system": (only("message.role != 'system' or message == messages[0]"), "message-dropped", "warning"),
    "no-user": (only("message.role != 'user'"), "message-dropped", "error"),
    "no-tool": (only("message.role != 'tool'"), "message-dropped", "warning"),
    "knows-no-tool": (only("message.role in ['system', 'user', 'assistant']"), "message-dropped", "note"),
    "window": (changed("in messages", "in messages[-20:]"), "message-dropped", "error"),
    "cut": (changed(CONTENT, CONTENT + "[:4096]"), "message-dropped", "error"),
    "twice": ("{{ messages[0].content if messages[0].role == 'system' }}" + CHATML, "message-repeated", "warning"),
    "open-system": (
        changed("'<|im_end|>\\n'", "('<|im_end|>\\n' if message.role != 'system' else '')"),
        "turn-unbalanced",
        "warning",
    ),
    "cuts-a-question": (changed(CONTENT, CONTENT + ".split('</think>')[-1]"), "message-dropped", "warning"),
    "other-role": (changed("assistant\\n'", "{role}\\n'"), "generation-prompt-differs", "error"),
    "no-prompt": (changed(PROMPT, ""), "generation-prompt-ignored", "warning"),
    "other-prompt": (changed("assistant\\n", "assistant"), "generation-prompt-differs", "warning"),
    "thinks": (changed("assistant\\n", "assistant\\n<think>"), "generation-prompt-differs", "note"),
    "last-differs": (
        changed(CONTENT, CONTENT + " + (' ' if loop.last and loop.index == 2 and message.role == 'assistant' else '')"),
        "prefix-unstable",
        "note",
    ),
    "python-method": (changed(CONTENT, CONTENT + ".zfill(1)"), "minijinja-fails", "warning"),
    "python-printing": ("{{ 1e20 }}" + CHATML, "minijinja-differs", "warning"),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_template_has_no_finding(tmp_path, name):
    result = checked(tmp_path, HEALTHY[name])
    assert (result.status, kinds(result)) == ("pass", {})


@pytest.mark.parametrize("name", FAULTY)
def test_one_fault_is_one_finding(tmp_path, name):
    template, kind, severity = FAULTY[name]
    (found,) = checked(tmp_path, template).findings
    assert (found.kind, found.severity) == (kind, severity)
    assert bool(found.witness.source_line) == (
        name not in ("no-prompt", "lists-tools-only")
    )  # There the line is what is missing.


@pytest.mark.parametrize("name", ["unclosed", "unknown-filter", "misspelt-end"])
def test_the_files_alone_show_it(tmp_path, name):
    template, kind, severity = FAULTY[name]
    assert kinds(checked(tmp_path, template, static=True)) == {kind: severity}


def by_role(path, end, *tokens, **options):
    template = LOOP + "{{ '<|' + message.role + '|>\\n' + message.content + END }}{% endfor %}".replace("END", end)
    repo = tiny.byte_level(path).set(
        CONFIG, chat_template=template + "{{ '<|assistant|>\\n' if add_generation_prompt }}"
    )
    for text in tokens:
        repo.add_token(text)
    return kinds(run_check("chat-template", repo, **options))


def test_a_role_that_the_template_never_names_is_not_judged(tmp_path):
    assert by_role(tmp_path / "whole", "eos_token", "<|user|>", "<|assistant|>") == {}
    assert by_role(tmp_path / "half", "eos_token", "<|assistant|>") == {"marker-not-token": "error"}


@pytest.mark.parametrize("static", [False, True])
def test_role_markers_may_be_plain_text_where_a_token_ends_the_turn(tmp_path, static):
    assert by_role(tmp_path / "text", "eos_token", static=static) == {"marker-not-token": "note"}
    assert by_role(tmp_path / "no-end", "'<|over|>'", static=static) == {"marker-not-token": "error"}
    wide = by_role(tmp_path / "wide", "eos_token", "<｜User｜>", "<｜Assistant｜>", static=static)
    assert wide == {"marker-not-token": "error"}


def test_a_stray_marker_that_only_tools_bring_is_a_warning(tmp_path):
    template = "{% if tools %}<|offered|>{{ tools | tojson }}{% endif %}" + WITH_CALLS
    assert kinds(checked(tmp_path, template)) == {"marker-not-token": "warning"}


def test_a_line_break_after_a_marker_may_be_left_to_the_model(tmp_path):
    template = changed("message['role'] + '\\n'", "message['role'] + '<|endoftext|>\\n'")
    template = template.replace("assistant\\n", "assistant<|endoftext|>")
    assert kinds(checked(tmp_path, template)) == {"generation-prompt-differs": "note"}


def test_a_transcriber_is_meant_to_drop_text(tmp_path):
    config = {"architectures": ["TinyASRForConditionalGeneration"], "audio_config": {}}
    assert kinds(checked(tmp_path, FAULTY["no-user"][0], {"config.json": config})) == {}


def test_static_evaluates_nothing(tmp_path):
    assert checked(tmp_path, "{{ 9 ** (9 ** (9 ** 9)) }}", static=True).status == "pass"


def test_a_prompt_that_is_always_written(tmp_path):
    result = checked(tmp_path, changed(PROMPT, "{{ '<|im_start|>assistant\\n' }}"))
    assert kinds(result)["generation-prompt-always"] == "warning"


def test_reversed_messages(tmp_path):
    assert kinds(checked(tmp_path, changed("in messages", "in messages | reverse")))["message-order"] == "warning"


def test_copies_that_differ_are_shown_at_one_date(tmp_path):
    (found,) = checked(tmp_path, CHATML, {"chat_template.jinja": HEALTHY["clock"]}).findings
    assert (found.kind, found.subjects) == ("copies-differ", ("chat_template.jinja", CONFIG))
    assert found.witness.decoded["chat_template.jinja"].startswith("14 Mar 2025")


def test_a_comment_makes_no_other_copy(tmp_path):
    assert not checked(tmp_path, CHATML, {"chat_template.jinja": "{# ChatML #}" + CHATML + "\n"}).findings


def test_a_template_only_for_processors_is_tried(tmp_path):
    (found,) = checked(tmp_path, None, {"chat_template.json": {"chat_template": FAULTY["no-system"][0]}}).findings
    assert (found.kind, found.location.file) == ("message-dropped", "chat_template.json")


def test_named_templates_are_tried_with_their_inputs(tmp_path):
    named = {"default": CHATML, "rag": "{{ documents[0].text }}" + CHATML, "tool_use": FAULTY["no-prompt"][0]}
    (found,) = checked(tmp_path, [{"name": name, "template": text} for name, text in named.items()]).findings
    assert found.kind == "generation-prompt-ignored" and found.subjects[0].startswith("tool_use: ")


def test_named_templates_need_a_default(tmp_path):
    assert kinds(checked(tmp_path, [{"name": "chat", "template": CHATML}])) == {"no-default": "error"}


def test_no_template_is_a_skip(tmp_path):
    assert checked(tmp_path, None).status == "skip"


def test_framing_in_python_is_tried(tmp_path):
    repo = tiny.coded(tmp_path).set(CONFIG, chat_template=None)
    last_only = "lambda self, messages, **_: str(messages[-1]['content'])"
    repo.append(tiny.CODE, f"\nTinyTokenizer.apply_chat_template = {last_only}\n")
    found = kinds(run_check("chat-template", repo, trust_remote_code=True))
    assert found == {"message-dropped": "error", "parts-as-repr": "note"}


def test_a_users_tool_call_with_a_number_in_it(tmp_path):
    call = {"type": "function", "function": {"name": "add", "arguments": {"a": 1, "b": [None]}}}
    messages = [{"role": "user", "content": "Add."}, {"role": "assistant", "content": "", "tool_calls": [call]}]
    (corpus := tmp_path / "chats.jsonl").write_text(json.dumps({"messages": messages}))
    assert run_check("chat-template", tiny.byte_level(tmp_path / "model"), corpus=str(corpus)).status == "pass"


def alone(path, template, **options):
    (file := path / "chat_template.jinja").write_text(template)
    return run_check("chat-template", str(file), **options)


def test_a_second_system_message_overwrites_the_first(tmp_path):
    last = "{{ (messages | selectattr('role', 'eq', 'system') | list | last or {}).content }}"
    (found,) = checked(tmp_path, last + only("message.role != 'system'")).findings
    assert (found.kind, found.subjects) == ("message-dropped", ("default: the first of two system messages",))


def test_system_messages_may_be_gathered(tmp_path):
    gathered = "{{ messages | selectattr('role', 'eq', 'system') | map(attribute='content') | join(' ') }}"
    assert kinds(checked(tmp_path, gathered + only("message.role != 'system'"))) == {}


def test_a_dropped_message_is_marked_where_it_belongs(tmp_path):
    (found,) = checked(tmp_path, FAULTY["no-tool"][0]).findings
    start, end = found.witness.marks["rendered"]
    assert start == end and found.witness.decoded["rendered"][:start].endswith("question_1")


@pytest.mark.parametrize(("condition", "found"), [("message.content", {"message-dropped": "warning"}), ("true", {})])
def test_a_call_without_text_beside_it(tmp_path, condition, found):
    template = WITH_CALLS.replace("if message.tool_calls", f"if message.tool_calls and {condition}")
    assert kinds(checked(tmp_path, template)) == found


@pytest.mark.parametrize(("to", "found"), [("'tool'", {}), ("'all'", {"generation-prompt-differs": "warning"})])
def test_a_prompt_may_stop_where_the_model_has_a_choice(tmp_path, to, found):
    header = f"{{{{ ('to ' ~ ({to} if message.tool_calls else 'all') ~ ':') if message.role == 'assistant' }}}}"
    turn = "{{ '<|im_start|>' + message.role + '\\n' }}" + header + "{{ message.content + '<|im_end|>\\n' }}"
    calls = "{{ message.tool_calls | tojson if message.tool_calls }}"
    assert kinds(checked(tmp_path, LOOP + turn + calls + "{% endfor %}" + PROMPT)) == found


def test_reasoning_under_another_name_is_no_difference_between_engines(tmp_path):
    assert kinds(checked(tmp_path, changed(LOOP, LOOP + "{{ message.thinking if message.thinking }}"))) == {}


def test_rust_servers_pass_none_for_tools(tmp_path):
    guard = "{% if tools is iterable and tools | length %}{{ tools | tojson }}{% endif %}"
    (found,) = alone(tmp_path, "{# Tools #}\n" + guard + WITH_CALLS).findings
    assert (found.kind, found.location.line) == ("minijinja-fails", 2) and "{% if tools %}" in found.fix


def test_only_a_default_template_has_to_work_without_tools(tmp_path):
    template = "{% for tool in tools %}{{ tool | tojson }}{% endfor %}" + CHATML
    assert kinds(alone(tmp_path, template))["render-fails"] == "warning"
    assert kinds(checked(tmp_path / "model", template))["render-fails"] == "error"


def test_a_template_alone_says_nothing_about_tokens(tmp_path):
    end = "(eos_token if loop.last else '<|over|>')"
    template = LOOP + f"{{{{ '<|' + message.role + '|>' + message.content + {end} }}}}{{% endfor %}}"
    for static in (False, True):
        result = alone(tmp_path, template + "{{ '<|assistant|>' if add_generation_prompt }}", static=static)
        assert (result.status, kinds(result), "supports" in result.measures) == ("pass", {}, not static)


MODELFILE = 'FROM .\nTEMPLATE """{{ range .Messages }}START{{ .Role }}\n{{ .Content }}END{{ end }}"""\n'


@pytest.mark.parametrize("name", ["Modelfile", "ollama/Modelfile.q4"])
def test_a_modelfile_has_the_markers_of_the_template(tmp_path, name):
    def with_markers(start, end):
        return checked(tmp_path, CHATML, {name: MODELFILE.replace("START", start).replace("END", end)})

    assert not with_markers("<|im_start|>", "<|im_end|>").findings
    (found,) = with_markers("<|im_start|>", "<|eot_id|>").findings
    assert (found.kind, found.subjects) == ("copies-differ", (name, "<|im_end|>", "<|eot_id|>"))


@pytest.mark.parametrize(
    ("condition", "found"), [("true", {}), ("message.role != 'query'", {"message-dropped": "error"})]
)
def test_a_reranker_is_sent_a_query_and_a_document(tmp_path, condition, found):
    files = {
        "config_sentence_transformers.json": {"model_type": "CrossEncoder"},
        "sentence_bert_config.json": {"modality_config": {"message": {"method": "forward"}}},
    }
    assert kinds(checked(tmp_path, only(condition), files)) == found


def test_an_empty_list_of_tools_is_as_good_as_none(tmp_path):
    found = checked(tmp_path, "{{ 'Use ' ~ (tools | tojson) if tools is not none }}" + CHATML).findings
    assert [each.witness.keywords["tools"] for each in found if each.kind == "equal-requests-differ"] == [[]]


@pytest.mark.parametrize(
    ("block", "found"),
    [("<think>", {"turn-unbalanced": "warning"}), ("<think></think>", {}), ("I start with <think>", {})],
)
def test_a_block_that_the_vocabulary_can_close_is_closed(tmp_path, block, found):
    source = changed(CONTENT, f"('{block}' if message.role == 'assistant' else '') + {CONTENT}")
    repo = tiny.byte_level(tmp_path).set(CONFIG, chat_template=source)
    for text in ("<think>", "</think>"):
        repo.add_token(text, special=False)
    assert {kind: level for kind, level in kinds(run_check("chat-template", repo)).items() if level != "note"} == found
