"""Random edits to a sound template's tags. Jinja alone says which do harm, and the audit has to find those."""

import json
import random
import re

import jinja2
import pytest
from transformers.utils.chat_template_utils import render_jinja_template

from support.auditing import audit

SEED, COUNT = 20, 24
SOUND = """\
{%- macro text(content) %}
{%- if content is string %}
{{- content }}
{%- else %}
{%- for part in content or [] %}
{{- part.text }}
{%- endfor %}
{%- endif %}
{%- endmacro %}
{%- if tools %}
{{- '<|im_start|>tools ' }}
{%- for tool in tools %}
{{- tool | tojson }}
{%- endfor %}
{{- '<|im_end|>' }}
{%- endif %}
{%- for message in messages %}
{{- '<|im_start|>' + message.role + ' ' }}
{{- text(message.content) }}
{%- for call in message.tool_calls or [] %}
{{- '<call>{"name": ' }}
{{- call.function.name | tojson }}
{{- ', "arguments": ' }}
{%- if call.function.arguments is string %}
{{- call.function.arguments }}
{%- else %}
{{- call.function.arguments | tojson }}
{%- endif %}
{{- '}</call>' }}
{%- endfor %}
{{- '<|im_end|>' }}
{%- endfor %}
{%- if add_generation_prompt %}
{{- '<|im_start|>assistant ' }}
{%- endif %}"""


def _call(number):
    return {"id": f"id{number}", "function": {"name": f"Name{number}", "arguments": {"k": f"Value{number}"}}}


TOOLS = [{"type": "function", "function": {"name": "f", "description": f"About{number}"}} for number in (1, 2)]
SESSION = [
    {"role": "system", "content": "Rule1"},
    {"role": "user", "content": [{"type": "text", "text": f"Part{number}"} for number in (1, 2)]},
    {"role": "assistant", "content": "", "tool_calls": [_call(1), _call(2)]},
    *({"role": "tool", "content": f"Result{number}"} for number in (1, 2)),
    {"role": "assistant", "content": "Answer1"},
]


def _meaning(source):
    """The leaves in order, the calls that parse, the turns' markers, and whether the prompt starts the last turn."""

    def render(messages, prompt):
        return render_jinja_template([messages], TOOLS, chat_template=source, add_generation_prompt=prompt)[0][0]

    try:
        whole, prompt = render(SESSION, False), render(SESSION[:-1], True)
        calls = [json.loads(each) for each in re.findall("<call>(.*?)</call>", whole)]
    except jinja2.TemplateSyntaxError:
        raise
    except Exception as error:
        return repr(error)
    said = re.findall(r"(?:Rule|Part|Value|Result|Answer)\d", whole)
    turns = re.findall(r"<\|im_\w+\|>", whole)
    is_paired = turns == ["<|im_start|>", "<|im_end|>"] * (len(turns) // 2)
    return said, set(re.findall(r"About\d", whole)), calls, is_paired, whole.startswith(prompt + "Answer1")


def _edited(pick):
    lines = SOUND.split("\n")
    at = pick.randrange(len(lines) - 1)
    line = lines[at]
    lines[at : at + 2] = pick.choice(
        [
            [lines[at + 1]],
            [line, line, lines[at + 1]],
            [lines[at + 1], line],
            [re.sub(r" in (.*) %", r" in (\1)[1:] %", line), lines[at + 1]],
            [re.sub(r" in (.*) %", r" in (\1) | reverse %", line), lines[at + 1]],
            [re.sub(r"{{- (.*) }}", r"{{- (\1)[:-1] }}", line), lines[at + 1]],
            [line.replace("tojson", "string"), lines[at + 1]],
            [line.replace(" is ", " is not "), lines[at + 1]],
        ]
    )
    return "\n".join(lines)


def _mutants():
    pick, sound, found = random.Random(SEED), _meaning(SOUND), {}
    while len(found) < COUNT:
        source = _edited(pick)
        try:
            if _meaning(source) != sound:
                found[source] = None
        except jinja2.TemplateSyntaxError:
            continue
    return list(found)


def _alarms(path, source):
    (file := path / "chat_template.jinja").write_text(source)
    return [each for each in audit(str(file)).findings if each.severity != "note"]


def test_the_original_is_sound(tmp_path):
    assert not _alarms(tmp_path, SOUND)


@pytest.mark.parametrize("source", _mutants(), ids=range(COUNT))
def test_a_harmful_edit_is_found(tmp_path, source):
    assert _alarms(tmp_path, source), [line for line in source.split("\n") if line not in SOUND] or source
