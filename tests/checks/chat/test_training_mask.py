import pytest

from support import tiny
from support.auditing import kinds, run_check

HEAD, TEXT, END = "<|im_start|>{{ m.role }}:", "{{ m.content }}", "<|im_end|>"
CALLS = "{% for c in m.tool_calls or [] %}<call>{{ c.function | tojson }}</call>{% endfor %}"
THINK = "{{ m.reasoning_content }} "


def marked(text):
    return "{% generation %}" + text + "{% endgeneration %}"


def either(condition, one, other):
    return f"{{% if {condition} %}}{one}{{% else %}}{other}{{% endif %}}"


def template(answer, other=HEAD + TEXT + END, start="", end=""):
    turn = either("m.role == 'assistant'", answer, other)
    prompt = either("add_generation_prompt", "<|im_start|>assistant:", end)
    return start + "{% for m in messages %}" + turn + "{% endfor %}" + prompt


def checked(path, source):
    (file := path / "chat_template.jinja").write_text(source, "utf-8")
    return run_check("training-mask", file)


ANSWER = HEAD + marked(THINK + TEXT + CALLS + END)
HEALTHY = {
    "whole-turn": template(ANSWER),
    "space-after-the-end": template(ANSWER + " "),
    "eos-after-the-conversation": template(ANSWER, end="{{ eos_token }}"),
    "two-blocks": template(HEAD + marked(TEXT) + marked(CALLS + END)),
}
FAULTY = {
    "no-block": (template(HEAD + TEXT + END), "no-mask", "note"),
    "block-in-a-comment": (template(HEAD + TEXT + END, start="{# {% generation %} #}"), "no-mask", "note"),
    "answer": (template(HEAD + TEXT + marked(END)), "mask-misses-answer", "warning"),
    "calls": (template(HEAD + marked(TEXT) + CALLS + marked(END)), "mask-misses-answer", "warning"),
    "reasoning": (template(HEAD + THINK + marked(TEXT + END)), "mask-misses-answer", "warning"),
    "in-a-macro": (
        template("{{ turn(m) }}", start="{% macro turn(m) %}" + HEAD + marked(TEXT + END) + "{% endmacro %}"),
        "mask-misses-answer",
        "warning",
    ),
    "last-only": (template(either("loop.last", ANSWER, HEAD + TEXT + CALLS + END)), "mask-misses-answer", "note"),
    "end": (template(HEAD + marked(TEXT + CALLS) + END), "mask-misses-turn-end", "warning"),
    "second-end": (template(HEAD + marked(TEXT + "</answer>") + END), "mask-misses-turn-end", "warning"),
    "end-of-a-call": (
        template(either("m.tool_calls", HEAD + marked(TEXT + CALLS) + END, ANSWER)),
        "mask-misses-turn-end",
        "warning",
    ),
    "user": (template(ANSWER, HEAD + marked(TEXT + END)), "mask-covers-prompt", "warning"),
    "result": (
        template(ANSWER, HEAD + either("m.role == 'tool'", marked(TEXT), TEXT) + END),
        "mask-covers-prompt",
        "warning",
    ),
    "header": (template(marked(HEAD + TEXT + END)), "mask-covers-prompt", "note"),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_sound_mask_has_no_finding(tmp_path, name):
    result = checked(tmp_path, HEALTHY[name])
    assert (result.status, kinds(result)) == ("pass", {})


@pytest.mark.parametrize("name", FAULTY)
def test_a_defect_is_found(tmp_path, name):
    source, kind, severity = FAULTY[name]
    assert kinds(checked(tmp_path, source)) == {kind: severity}


def test_a_fast_tokenizer_gives_the_mask_and_an_example(tmp_path):
    repo = tiny.byte_level(tmp_path).set("tokenizer_config.json", chat_template=HEALTHY["two-blocks"])
    result = run_check("training-mask", repo)
    example = result.measures["example"]
    assert not result.findings and result.measures["supports"] == {"mask": True}
    assert "".join(example["text"][start:end] for start, end in example["mask"]) == f"answer_1{END}answer_2{END}"


def test_a_tokenizer_without_offsets_cannot_give_the_mask(tmp_path):
    repo = tiny.coded(tmp_path).set("tokenizer_config.json", chat_template=HEALTHY["whole-turn"])
    assert kinds(run_check("training-mask", repo, trust_remote_code=True)) == {"mask-unavailable": "warning"}
