import pytest

from support import tiny
from support.auditing import kinds, run_check

CONFIG = "tokenizer_config.json"
ARGUMENTS = "{{ f.arguments if f.arguments is string else f.arguments | tojson }}"
SLOTS = {
    "TOOL": "{{ t | tojson }}",
    "GUARD": "",
    "BODY": "{{ m.content or '' }}",
    "CALLS": "m.tool_calls or []",
    "CALL": '<call>{"name": "{{ f.name }}", "arguments": ARGUMENTS}</call>',
    "ARGUMENTS": ARGUMENTS,
    "START": "<|im_start|>",
    "END": "<|im_end|>",
}
FRAME = (
    "{% if tools %}<|im_start|>system {% for t in tools %}TOOL{% endfor %}<|im_end|>{% endif %}"
    "{% for m in messages %}GUARDSTART{{ m.role }} BODY"
    "{% for c in CALLS %}{% set f = c.function %}CALL{% endfor %}END{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant {% endif %}"
)
DICT_ONLY = "{% if f.arguments is string %}{{ raise_exception('Pass a dict.') }}{% endif %}"
PAIRS = DICT_ONLY + "{% for k, v in f.arguments.items() %}{{ k }}={{ VALUE }} {% endfor %}"
PYTHON = "{{ f.name }}(" + PAIRS.replace("}} {%", "}}, {%") + ")"
SIGNATURE = (
    "{% set schema = t.function.parameters or {} %}{{ t.function.name }} {{ t.function.description or '' }}"
    "{% for k, v in schema.get('properties', {}).items() %} {{ k }}{{ '*' if k in schema.required }}: SPEC{% endfor %}"
)
DEFINITIONS = "{{ schema.get('$defs', {}) | tojson }}"
LISTING = SIGNATURE.replace("SPEC", "{{ v | tojson }}") + DEFINITIONS
QUOTED = """{"name": "{{ t.function.name }}", "about": "{{ t.function.description or '' }}"}"""


def template(**slots):
    source = FRAME
    for name, text in (SLOTS | slots).items():
        source = source.replace(name, text)
    return source


def end_of_result(text):
    return "{% if m.role == 'tool' %}" + text + "{% else %}<|im_end|>{% endif %}"


def checked(path, source):
    (file := path / "chat_template.jinja").write_text(source)
    return run_check("tool-calling", file)


def with_tokenizer(path, source=None, special=(), **config):
    repo = tiny.byte_level(path).set(CONFIG, chat_template=source or template(), **config)
    for tag in special:
        repo.add_token(tag)
    return repo


HEALTHY = {
    "sound": template(),
    "no-tools": tiny.CHATML,
    "string-refused": template(ARGUMENTS=DICT_ONLY + "{{ f.arguments | tojson }}"),
    "pairs": template(CALL="{{ f.name }} " + PAIRS.replace("VALUE", "v | tojson")),
    "python-calls": template(CALL=PYTHON.replace("VALUE", "v | tojson if v is string else v")),
    "own-listing": template(TOOL=LISTING),
    "name-in-the-id": template(CALL="{{ c.id or c.function.name }} ARGUMENTS"),
    "one-call-at-a-time": template(
        GUARD="{% if (m.tool_calls or []) | length > 1 %}{{ raise_exception('One call.') }}{% endif %}",
        CALLS="(m.tool_calls or [])[:1]",
    ),
    "calls-end-otherwise": template(END="{{ '<|wait|>' if m.tool_calls else '<|im_end|>' }}"),
    "results-in-the-turn": template(
        START="{{ '<|im_start|>' if m.role == 'user' or loop.previtem.role == 'user' }}",
        END="{% if m.role == 'user' or loop.last or loop.nextitem.role == 'user' %}"
        "{% if not (loop.last and m.role == 'tool') %}<|im_end|>{% endif %}{% endif %}",
    ).replace("if add_generation_prompt", "if add_generation_prompt and messages[-1].role != 'tool'"),
    "block-in-each-turn": template(BODY="{% if m.content %}<|text|>{{ m.content }}<|end_text|>{% endif %}"),
}
FAULTY = {
    "quoted": (template(ARGUMENTS="{{ f.arguments | tojson }}"), "arguments-encoded-twice", "JSON string"),
    "emptied": (
        template(ARGUMENTS="{{ (f.arguments if f.arguments is mapping else {}) | tojson }}"),
        "arguments-dropped",
        "arguments in a JSON string",
    ),
    "nameless": (template(CALL="<call>ARGUMENTS</call>"), "arguments-dropped", "part of a call"),
    "falsy": (
        template(CALL="{{ f.name }} " + PAIRS.replace("VALUE", "v | tojson").replace("items()", "items() if v")),
        "arguments-dropped",
        "a zero",
    ),
    "repr": (template(ARGUMENTS="{{ f.arguments }}"), "arguments-malformed", "Python dict"),
    "braces": (
        template(ARGUMENTS="{{ '{' + f.arguments + '}' if f.arguments is string else f.arguments | tojson }}"),
        "arguments-malformed",
        "broken JSON",
    ),
    "no-value": (
        template(ARGUMENTS="{% if f.arguments %}" + ARGUMENTS + "{% endif %}"),
        "arguments-malformed",
        "empty arguments",
    ),
    "null-content": (template(BODY="{{ m.get('content') }}"), "null-as-none", "content beside a call"),
    "null-argument": (
        template(CALL="{{ f.name }} " + PAIRS.replace("VALUE", "v if v is none else v | tojson")),
        "null-as-none",
        "null argument",
    ),
    "flat-schema": (
        template(TOOL=SIGNATURE.replace("SPEC", "{{ v.type }} {{ v.description }}")),
        "definition-lost",
        "an array of objects and a $ref",
    ),
    "own-word": (
        template(TOOL=LISTING.replace(".items() %}", ".items() if k != 'type' %}")),
        "definition-lost",
        "a parameter named 'type'",
    ),
    "tool-as-repr": (template(TOOL="{{ t }}"), "definition-malformed", "Python dict"),
    "own-quotes": (template(TOOL=QUOTED + LISTING), "definition-malformed", "a description with quotes"),
    "unescaped": (
        template(CALL=PYTHON.replace("VALUE", """'"' + v + '"' if v is string else v""")),
        "arguments-malformed",
        "a text with quotes",
    ),
    "html": (
        template(
            CALL="""{{ '{"name": "' + f.name + '", "arguments": ' + (f.arguments if f.arguments is string """
            "else f.arguments | tojson) | safe + '}' }}"
        ),
        "arguments-malformed",
        "HTML",
    ),
    "quoted-result": (
        template(BODY="{{ m.content | tojson if m.role == 'tool' else m.content or '' }}"),
        "definition-malformed",
        "text already",
    ),
    "no-comma": (template(CALL=SLOTS["CALL"].replace('", "', '" "')), "arguments-malformed", "broken JSON"),
    "no-remark": (template(BODY="{{ m.content if not m.tool_calls }}"), "message-dropped", "beside a call"),
    "block-left-open": (
        template(CALL=SLOTS["CALL"].replace("</call>", "{{ '</call>' if loop.last }}")),
        "turn-unbalanced",
        "</call>",
    ),
    "first-tool": (template().replace("in tools", "in tools[:1]"), "definition-lost", "second of two tools"),
    "first-call": (template(CALLS="(m.tool_calls or [])[:1]"), "message-dropped", "call of function_2"),
    "first-result": (
        template(GUARD="{% if m.role == 'tool' and loop.previtem.role == 'tool' %}{% continue %}{% endif %}"),
        "message-dropped",
        "result of function_2",
    ),
    "left-open": (template(END=end_of_result("")), "turn-unbalanced", "leaves a turn open"),
    "only-its-block-closed": (
        template(BODY="{{ '<out>' if m.role == 'tool' }}{{ m.content or '' }}", END=end_of_result("</out>")),
        "turn-unbalanced",
        "leaves a turn open",
    ),
    "closed-twice": (template(END=end_of_result("<|im_end|>" * 2)), "turn-unbalanced", "closes a turn twice"),
    "never-opened": (template(START="{{ '<|im_start|>' if m.role != 'tool' }}"), "turn-unbalanced", "no turn is open"),
    "no-prompt": (
        template().replace("if add_generation_prompt", "if add_generation_prompt and messages[-1].role != 'tool'"),
        "turn-unbalanced",
        "opens no turn",
    ),
    "needs-description": (
        template(TOOL="{{ '// ' + t.function.description }}{{ t | tojson }}"),
        "render-fails",
        "no description",
    ),
    "fails-on-any-tool": ("{% if tools %}{{ '' + tools[0] }}{% endif %}" + tiny.CHATML, "render-fails", "a tool"),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_template_has_no_findings(tmp_path, name):
    assert not checked(tmp_path, HEALTHY[name]).findings


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_one_warning_with_its_conversation(tmp_path, name):
    source, kind, words = FAULTY[name]
    (finding,) = checked(tmp_path, source).findings
    assert (finding.kind, finding.severity) == (kind, "warning")
    assert words in finding.message
    shown = finding.witness
    assert shown.messages and (shown.marks or shown.errors or len(shown.decoded) == 2)


def test_a_lone_call_that_vanishes_is_left_to_the_other_check(tmp_path):
    assert not checked(tmp_path, template(CALL="")).findings


@pytest.mark.parametrize(
    ("name", "tools", "parallel"),
    [("sound", True, True), ("one-call-at-a-time", True, False), ("no-tools", False, False)],
)
def test_support_is_measured(tmp_path, name, tools, parallel):
    assert checked(tmp_path, HEALTHY[name]).measures["supports"] == {"tools": tools, "parallel_calls": parallel}


def test_tools_go_to_the_template_for_them(tmp_path):
    def named(**sources):
        return [{"name": name, "template": source} for name, source in sources.items()]

    faulty = FAULTY["quoted"][0]
    repo = with_tokenizer(tmp_path, named(default=faulty, tool_use=template()))
    assert not run_check("tool-calling", repo).findings
    repo.set(CONFIG, chat_template=named(default=template(), tool_use=faulty))
    assert kinds(run_check("tool-calling", repo)) == {"arguments-encoded-twice": "warning"}


def parser(**changes):
    calls = {"open": "<call>", "close": "</call>", "content": "json", "repeats": True} | changes
    return {"start_anchor": "<|im_start|>assistant ", "fields": {"tool_calls": calls}}


def test_special_tags_around_a_call_are_a_warning(tmp_path):
    (finding,) = run_check("tool-calling", with_tokenizer(tmp_path, special=["<call>", "</call>"])).findings
    assert (finding.kind, finding.severity) == ("call-tags-special", "warning")
    assert "call>" not in finding.witness.decoded["skip_special_tokens"]


def test_tags_that_survive_decoding_are_healthy(tmp_path):
    repo = with_tokenizer(tmp_path)
    for tag in ("<call>", "</call>"):
        repo.add_token(tag, special=False)
    assert not run_check("tool-calling", repo).findings


def test_a_control_token_that_announces_a_call_is_a_note(tmp_path):
    repo = with_tokenizer(tmp_path, template(CALL="[RUN]{{ f.name }} ARGUMENTS"), special=["[RUN]"])
    assert kinds(run_check("tool-calling", repo)) == {"call-tags-special": "note"}


def test_a_parser_that_gives_back_the_call_is_healthy_with_special_tags(tmp_path):
    repo = with_tokenizer(tmp_path, special=["<call>", "</call>"], response_template=parser())
    result = run_check("tool-calling", repo)
    if not result.measures["parses_responses"]:
        pytest.skip("This transformers has no response templates.")
    assert kinds(result) == {"call-tags-special": "note"}


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"response_template": parser(open="<run>")}, "finds no call"),
        ({"response_template": parser(repeats=False)}, "two calls at once"),
        ({"response_template": parser(content="nonsense")}, "fails"),
        ({"response_schema": {"type": "object", "properties": {}}}, "response_schema"),
    ],
)
def test_a_parser_that_misses_the_call_is_a_warning(tmp_path, config, words):
    result = run_check("tool-calling", with_tokenizer(tmp_path, **config))
    if not result.measures["parses_responses"]:
        pytest.skip("This transformers has no response templates.")
    assert kinds(result) == {"parse-mismatch": "warning"}
    assert words in result.findings[0].message


def test_tools_that_vanish_after_a_result_leave_the_call_sound(tmp_path):
    source = template().replace("{% if tools %}", "{% if tools and messages[-1].role != 'tool' %}")
    assert kinds(checked(tmp_path, source)) == {}
    first, *_ = run_check("chat-template", tmp_path / "chat_template.jinja").findings
    assert first.kind == "message-dropped" and "tool definitions" in first.message
