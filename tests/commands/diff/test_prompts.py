import pytest

from support import tiny
from tokaudit.commands.diff import render
from tokaudit.commands.diff.compare import compare
from tokaudit.core.options import Options
from tokaudit.report.formats.view import View
from tokaudit.run.session import Session

PLAIN = "{% for m in messages %}<{{ m.role }}>{{ m.content }}HERE{% endfor %}"
OLD = PLAIN.replace("HERE", "")


@pytest.fixture(scope="module")
def session():
    with Session() as session:
        yield session


@pytest.fixture
def diff(session, tmp_path):
    def run(*sides):
        names = []
        for name, side in zip(("old.jinja", "new.jinja"), sides, strict=True):
            if isinstance(side, str):
                (tmp_path / name).write_text(side)
            names.append(str(tmp_path / name if isinstance(side, str) else side))
        return compare(*names, Options(), session)

    return run


@pytest.mark.parametrize(
    ("condition", "messages", "keywords"),
    [
        ("add_generation_prompt", 1, []),
        ("tools", 1, ["tools"]),
        ("tools and 'anyOf' in tools | tojson", 1, ["tools"]),
        ("m.tool_calls and m.tool_calls[0].function.arguments is string", 2, ["tools"]),
        ("m.role == 'tool' and loop.previtem.role == 'tool'", 4, ["tools"]),
        ("m.reasoning_content and not loop.last", 3, []),
        ("m.role == 'system' and m.content is not string", 2, []),
        ("'video_url' in m.content | string", 1, []),
        ("brisk is defined and not brisk", 1, ["brisk"]),
        ("'utmost' == pace | lower", 1, ["pace"]),
        ("tools and (tools[0].function.parameters or {}).required == []", 1, ["tools"]),
        ("m.role == 'system' and messages | length > 3 and messages[2].tool_calls", 4, ["tools"]),
        ("effort == 'utmost' and m.role == 'assistant'", 2, ["effort"]),
    ],
)
def test_the_shortest_conversation(diff, condition, messages, keywords):
    result = diff(OLD, PLAIN.replace("HERE", f"{{% if {condition} %}}!{{% endif %}}"))
    (note,) = result.notes
    assert (len(note.witness.messages), [*note.arguments]) == (messages, ["add_generation_prompt", *keywords])
    assert "!" in note.witness.decoded["new"] and "!" not in note.witness.decoded["old"]
    assert result.exit_code == 0 and "Chat prompts change" in render.as_text(result, View())


def test_a_rewrite_that_changes_no_prompt(diff):
    result = diff(OLD, "{# A remark. #}" + OLD.replace("m.role", "m['role']"))
    assert not result.notes and result.templates and result.conversations > 100
    assert "No prompt differs" in render.as_markdown(result, View())


@pytest.mark.parametrize(
    "new", ["{% if %}", "{% for a in range(99999) %}{% for b in range(99999) %}" + "{% endfor %}" * 2]
)
def test_a_template_that_renders_nothing_is_never_compatible(diff, new):
    result = diff(OLD, new)
    assert result.exit_code == 3 and "renders no conversation" in result.gaps[0]


def test_a_template_against_a_tokenizer_uses_its_tokens(diff, tmp_path):
    source = OLD + "{{ eos_token }}"
    repo = tiny.byte_level(tmp_path / "model").set("tokenizer_config.json", chat_template=source)
    assert not diff(repo, source).notes
    assert diff(OLD, repo).notes[0].witness.decoded["new"].endswith("<|im_end|>")


def test_two_tokenizers_that_differ_in_a_named_template(diff, tmp_path):
    old, new = (
        tiny.byte_level(tmp_path / name)
        .write("chat_template.jinja", OLD)
        .write("additional_chat_templates/rag.jinja", OLD + "{% if documents %}" + name + "{% endif %}")
        for name in ("old", "new")
    )
    (note,) = diff(old, new).notes
    assert "rag template" in note.message and "documents" in note.arguments


def test_a_changed_switch_is_tried_however_many_there_are(diff):
    many = "".join(f"{{{{ '' if option_{number} }}}}" for number in range(30)) + OLD
    (note,) = diff(many, many + "{{ '!' if last_one }}").notes
    assert note.arguments["last_one"]


def test_a_conversation_that_is_refused_with_another_error(diff):
    refusing = PLAIN.replace("HERE", "{{ raise_exception('No rules.') if m.role == 'system' }}")
    (note,) = diff(refusing, refusing.replace("No rules.", "Odd role.")).notes
    assert "another error" in note.message and "Odd role." in note.witness.errors["new"]
    assert not diff(refusing, "{# A remark. #}" + refusing).notes
