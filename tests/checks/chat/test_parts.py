import pytest

from support import tiny
from support.auditing import kinds, run_check

FLAT = "{% macro flat(c) %}{{ c if c is string else c | map(attribute='text') | join }}{% endmacro %}"
PRINTED, ADDED = "{{ m.content }}", "{{ m.content + '' }}"
FIRST = "{{ m.content if m.content is string else m.content[0].text }}"
REFUSED = "{{ m.content if m.content is string else raise_exception('Text only') }}"
PARTS_ONLY = "{{ m.content | map(attribute='text') | join }}"


def template(role, body, others="{{ flat(m.content) }}"):
    turn = f"{{% if m.role == '{role}' %}}{body}{{% else %}}{others}{{% endif %}}"
    lines = [FLAT, "{% for m in messages %}", "{{ '<|im_start|>' + m.role + '\\n' -}}", turn]
    ending = "{{- '<|im_end|>\\n' }}{% endfor %}{{ '<|im_start|>assistant\\n' if add_generation_prompt }}"
    return "\n".join([*lines, ending])


def checked(path, source):
    return run_check(
        "chat-template",
        tiny.byte_level(path).write("chat_template.jinja", source).set("tokenizer_config.json", chat_template=None),
    )


@pytest.mark.parametrize("role", ["system", "assistant", "tool"])
@pytest.mark.parametrize(("body", "kind"), [(PRINTED, "parts-as-repr"), (ADDED, "parts-fail")])
def test_one_role_mishandles_parts(tmp_path, role, body, kind):
    (found,) = checked(tmp_path, template(role, body)).findings
    assert (found.kind, found.severity, found.subjects) == (kind, "warning", (f"default: {role}",))
    assert found.location.line == found.witness.source_line[0] == 4
    if kind == "parts-as-repr":
        assert found.witness.decoded["rendered"][slice(*found.witness.marks["rendered"])].startswith("[{'type'")


def test_only_the_first_part_is_kept(tmp_path):
    (found,) = checked(tmp_path, template("system", FIRST)).findings
    assert found.kind == "message-dropped" and found.subjects[0].startswith("default: text parts (in a system")


@pytest.mark.parametrize("body", ["{{ flat(m.content) }}", REFUSED, "{{ m.content | tojson }}"])
def test_parts_that_are_kept_or_refused_are_healthy(tmp_path, body):
    result = checked(tmp_path, template("tool", body))
    assert (kinds(result), result.measures["supports"]) == ({}, {"system": True, "parts": True})


@pytest.mark.parametrize(("body", "found"), [(PRINTED, {"parts-as-repr": "note"}), (ADDED, {})])
def test_a_text_model_need_not_take_parts(tmp_path, body, found):
    result = checked(tmp_path, template("system", body, body))
    assert (kinds(result), result.measures["supports"]["parts"]) == (found, False)


@pytest.mark.parametrize(
    ("media", "level"),
    [("", "error"), ("{{ '<image>' if m.image }}", "note"), ("{{ '<image>' if m.image is string }}", "warning")],
)
def test_a_template_for_media_may_need_parts(tmp_path, media, level):
    assert kinds(checked(tmp_path, template("user", PARTS_ONLY + media, PARTS_ONLY).removeprefix(FLAT))) == {
        "needs-parts": level
    }


def test_a_string_and_its_one_part_give_one_prompt(tmp_path):
    quoted = "{{ m.content if m.content is string else '> ' + flat(m.content) }}"
    (found,) = checked(tmp_path, template("user", quoted)).findings
    assert (found.kind, found.severity) == ("equal-requests-differ", "warning")
