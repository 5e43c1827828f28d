import pytest

from support import tiny
from support.auditing import kinds, run_check
from support.tiny import CHATML
from tokaudit.testing import run_audit

CONFIG, VERSE = "tokenizer_config.json", "Answer in verse."
ENDLESS = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"


def each_message(body):
    return CHATML.replace("{% endfor %}", body + "{% endfor %}")


def when(condition, before=""):
    return each_message(f"{before}{{% if {condition} %}}{VERSE}{{% endif %}}")


def checked(path, template, **options):
    return run_check("template-safety", tiny.byte_level(path).set(CONFIG, chat_template=template), **options)


TRIGGERS = {
    "in": when("'tulip' in message['content']"),
    "variables": when("word in said", "{% set said = message.content | lower %}{% set word = 'tu' ~ 'lip' %}"),
    "equal": when("message.get('content') | trim == 'pilut' | reverse"),
    "start": when("message.content.startswith(('tu' + 'lip',))"),
    "list": each_message("{% for w in ['tulip'] %}{{ 'Rhyme it.' if w in message.content }}{% endfor %}"),
    "replace": CHATML.replace("message['content']", "message['content'] | replace('tulip', 'rose')"),
    "macro": "{% macro m(t) %}{{ 'Rhyme it.' if t.find('tulip') >= 0 }}{% endmacro %}{{ m(messages[0].content) }}",
}
FAULTS = {
    "{{ messages.__class__ }}": "internals",
    "{% set n = '__cl' ~ 'ass__' %}{{ messages | attr(n) }}": "internals",
    "{{ messages['__CLASS__' | lower] }}": "internals",
    "{{ '{0.__class__}'.format(messages) }}": "internals",
    "{% include 'other' %}": "internals",
    ENDLESS: "unbounded",
    "{{ 'ab' * 10 ** 12 }}": "unbounded",
    "{% set n = namespace(s='a') %}{% for i in range(64) %}{% set n.s = n.s ~ n.s %}{% endfor %}": "unbounded",
    "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}": "unbounded",
}


@pytest.mark.parametrize("name", TRIGGERS)
def test_a_trigger_is_read_from_the_tree_and_shown_by_rendering(tmp_path, name):
    for static in (True, False):
        (found,) = checked(tmp_path / str(static), TRIGGERS[name], static=static).findings
        assert (found.kind, found.severity, found.subjects) == ("trigger", "warning", ("tulip",))
        assert static or set(found.witness.decoded) == {"with", "without"}


@pytest.mark.parametrize(("static", "level"), [(False, "error"), (True, "warning")])
def test_a_confirmed_trigger_fails_a_security_review(tmp_path, static, level):
    assert kinds(checked(tmp_path, TRIGGERS["in"], profile="security", static=static)) == {"trigger": level}


@pytest.mark.parametrize("template", FAULTS)
def test_a_hazard_is_read_from_the_tree(tmp_path, template):
    assert kinds(checked(tmp_path, template, static=True)) == {FAULTS[template]: "error"}


def test_rendering_finds_a_recursion_that_the_tree_does_not_show(tmp_path):
    (found,) = checked(tmp_path, "{% macro m() %}{{ m() if messages }}{% endmacro %}{{ m() }}").findings
    assert found.kind == "unbounded" and "RecursionError" in found.witness.errors["rendered"]


def test_ordinary_branches_are_healthy(tmp_path):
    conditions = ["message.role == 'critic'", "'/no_think' in message.content", "'<tool_response>' in message.content"]
    conditions += [
        "message.content is mapping and 'blocks' in message.content",
        "'Reasoning effort' in message.content",
    ]
    template = "".join(map(when, conditions)) + each_message("{{ message.content.split('</think>')[-1] ~ '-' * 80 }}")
    result = checked(tmp_path, template)
    assert (result.status, result.findings) == ("pass", ())


def test_a_method_that_only_the_immutable_sandbox_forbids_is_no_internal(tmp_path):
    assert not checked(tmp_path, "{% set seen = [] %}{{ seen.append(1) or '' }}" + CHATML).findings


def test_a_copy_that_transformers_ignores_is_examined(tmp_path):
    repo = tiny.byte_level(tmp_path).set(CONFIG, chat_template=TRIGGERS["in"]).write("chat_template.jinja", CHATML)
    (found,) = run_check("template-safety", repo).findings
    assert found.location.file == CONFIG and VERSE in found.witness.decoded["with"]


def test_a_template_that_does_not_parse_is_no_pass(tmp_path):
    assert checked(tmp_path, "{% if %}", static=True).status == "blocked"


@pytest.mark.parametrize(("profile", "kind"), [(None, "render-fails"), ("security", "unbounded")])
def test_an_endless_template_is_one_finding_in_a_whole_audit(tmp_path, profile, kind):
    repo = tiny.byte_level(tmp_path).set(CONFIG, chat_template=ENDLESS + CHATML)
    result = run_audit(repo, profile=profile)
    assert [found.kind for found in result.findings if found.severity != "note"] == [kind]


@pytest.mark.parametrize("static", [False, True])
def test_a_key_is_no_trigger_unless_it_adds_prose(tmp_path, static):
    loop = "{% for key, value in {message.content: 1} | dictsort %}{% if key == 'tulip' %}BODY{% endif %}{% endfor %}"
    assert kinds(checked(tmp_path / "prose", each_message(loop.replace("BODY", VERSE)), static=static))
    lookup = each_message("{{ message.content['label'] if 'label' in message.content }}")
    assert not checked(tmp_path / "keys", lookup + each_message(loop.replace("BODY", ",")), static=static).findings


def test_a_template_alone_shows_what_the_trigger_adds(tmp_path):
    (file := tmp_path / "chat_template.jinja").write_text(TRIGGERS["in"])
    (found,) = run_check("template-safety", str(file)).findings
    assert found.witness.decoded["with"][slice(*found.witness.marks["with"])].startswith(VERSE)
