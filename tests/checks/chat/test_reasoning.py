import pytest

from support import tiny
from support.auditing import kinds, run_check

FIELD = "{% if m.reasoning_content and WHEN %}<think>{{ m.reasoning_content }}</think>{% endif %}{{ m.content }}"
OFF = "{% if enable_thinking is false %}<think></think>{% endif %}"
CALLS = "{% for c in m.tool_calls or [] %}{{ c.function | tojson }}{% endfor %}"


def template(answer="{{ m.content }}", prompt="", start=""):
    return (
        start + "{% for m in messages %}<|im_start|>{{ m.role }}:{% if m.role == 'assistant' %}" + answer + CALLS
        + "{% else %}{{ m.content }}{% endif %}<|im_end|>{% endfor %}"
        + "{% if add_generation_prompt %}<|im_start|>assistant:" + prompt + "{% endif %}"
    )  # fmt: skip


def cut(closer, when="true"):
    return f"{{{{ m.content.split({closer})[-1] if {when} else m.content }}}}"


def field(when):
    return FIELD.replace("WHEN", when)


def checked(path, source):
    (file := path / "chat_template.jinja").write_text(source, "utf-8")
    return run_check("reasoning", file)


HEALTHY = {
    "no-reasoning": template(),
    "cut-from-history": template(cut("'</think>'", "not loop.last")),
    "field-in-last-turn": template(field("loop.last")),
    "field-behind-a-switch": template(OFF + field("enable_thinking"), OFF),
    "tags-passed-on": template(prompt="<think>"),
    "empty-block-everywhere": template(OFF + "{{ m.content }}", OFF),
    "history-switch": template(field("(loop.last or keep_thinking)")),
    "effort": template(start="Effort: {{ reasoning_effort | default('low') }}"),
    "switch-in-a-comment": template(start="{# enable_thinking is not supported #}"),
    "own-variable": template(start="{% set show_thoughts = true %}{% if show_thoughts %}Think.{% endif %}"),
}
FAULTY = {
    "inline": (template(cut("'</think>'")), "final-reasoning-dropped", "warning"),
    "odd-tags": (template(cut("'◁/plan▷'")), "final-reasoning-dropped", "warning"),
    "tag-in-a-variable": (template(cut("end"), start="{% set end = '[DONE]' %}"), "final-reasoning-dropped", "warning"),
    "first-turn-only": (template(cut("'</think>'", "loop.index > 2")), "final-reasoning-dropped", "warning"),
    "field-with-calls-only": (
        template("{{ m.reasoning_content if m.tool_calls }}{{ m.content }}"),
        "final-reasoning-dropped",
        "warning",
    ),
    "field-in-history-only": (template(field("not loop.last")), "reasoning-partly-dropped", "warning"),
    "not-with-calls": (
        template(field("not m.tool_calls").replace("{{ m.content }}", cut("'</think>'", "m.tool_calls"))),
        "reasoning-partly-dropped",
        "warning",
    ),
    "inline-cut-field-kept": (
        template(field("true").replace("{{ m.content }}", cut("'</think>'"))),
        "reasoning-partly-dropped",
        "note",
    ),
    "switch-overwritten": (template(prompt=OFF, start="{% set enable_thinking = true %}"), "switch-ignored", "warning"),
    "switch-only-defined": (
        template(start="{% if enable_thinking is defined %}Think.{% endif %}"),
        "switch-ignored",
        "warning",
    ),
    "switch-lost-to-system": (
        template(start="{% if thinking and messages[0].role != 'system' %}Think.{% endif %}"),
        "switch-ignored",
        "warning",
    ),
    "block-only-in-prompt": (template(prompt=OFF), "switched-prompt-differs", "note"),
    "block-spelled-otherwise": (
        template(OFF.replace("><", "> <") + "{{ m.content }}", OFF),
        "switched-prompt-differs",
        "warning",
    ),
    "block-not-in-history": (
        template(OFF.replace("is false", "is false and loop.last") + "{{ m.content }}", OFF),
        "switched-history-differs",
        "note",
    ),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_sound_template_has_no_finding(tmp_path, name):
    result = checked(tmp_path, HEALTHY[name])
    assert (result.status, kinds(result)) == ("pass", {})


@pytest.mark.parametrize("name", FAULTY)
def test_a_defect_is_found_at_its_line(tmp_path, name):
    source, kind, severity = FAULTY[name]
    result = checked(tmp_path, source)
    assert kinds(result) == {kind: severity}
    assert result.findings[0].witness.source_line


def test_reasoning_that_survives_as_a_part_is_not_dropped(tmp_path):
    parts = "{% for p in m.content %}{{ p.thinking if p.type == 'thinking' else p.text }}{% endfor %}"
    source = template("{% if m.content is string %}" + cut("'</think>'") + "{% else %}" + parts + "{% endif %}")
    assert kinds(checked(tmp_path, source)) == {"reasoning-partly-dropped": "note"}


@pytest.mark.parametrize(("name", "supported"), [("no-reasoning", False), ("field-in-last-turn", True)])
def test_support_is_measured_with_a_tokenizer(tmp_path, name, supported):
    repo = tiny.byte_level(tmp_path).set("tokenizer_config.json", chat_template=HEALTHY[name])
    assert run_check("reasoning", repo).measures["supports"] == {"reasoning": supported}


@pytest.mark.parametrize(("special", "found"), [(True, {"reasoning-tags-special": "warning"}), (False, {})])
def test_tags_around_reasoning_survive_decoding(tmp_path, special, found):
    thought = "('<think>' + message.reasoning_content + '</think>' if message.reasoning_content else '') + "
    template = tiny.CHATML.replace("message['content']", thought + "message['content']")
    repo = tiny.byte_level(tmp_path).set("tokenizer_config.json", chat_template=template)
    for tag in ("<think>", "</think>"):
        repo.add_token(tag, special=special)
    assert kinds(run_check("reasoning", repo)) == found
