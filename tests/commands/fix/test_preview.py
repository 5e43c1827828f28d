import json
import os
import subprocess

from support import hosts, tiny
from support.command import command, tokaudit
from tokaudit.commands.fix.editing import edited
from tokaudit.commands.fix.preview import preview
from tokaudit.core.edit import Edit
from tokaudit.report.formats.view import View

VOCABULARY = {f"token{id}": id for id in range(5000)}
ONE_LINE = json.dumps({"truncation": {"max_length": 128}, "legacy": True, "template": "a\n" * 200, "vocab": VOCABULARY})


def shown(*edits):
    text = ONE_LINE
    for edit in edits:
        text = edited(text, edit.keys, edit.value)
    return preview({"t.json": (ONE_LINE.encode(), text.encode())}, edits, "sub/", View(width=80)).rstrip("\n")


def test_a_file_of_one_line_is_shown_by_key():
    edits = [Edit("t.json", ("truncation",), None), Edit("t.json", ("legacy",)), Edit("t.json", ("vocab", "\x1b"), 7)]
    assert shown(*edits, edits[0]).splitlines() == [
        "sub/t.json",
        *("  truncation", '    old  {"max_length": 128}', "    new  null"),
        *("  legacy", "    old  true", "    new  (deleted)"),
        *("  vocab.\\x1b", "    old  (not set)", "    new  7"),
    ]


def test_a_long_value_shows_its_changed_lines():
    output = shown(Edit("t.json", ("template",), "a\n" * 199 + "b\n"))
    assert output.endswith("    - 200  a\n    + 200  b") and output.count("\n") < 7


def test_a_rewritten_file_shows_its_changed_parts():
    output = shown(Edit("t.json", (), ONE_LINE.replace('"token77": 77', '"token77": 78')))
    assert '- 1   "token77": 77,\n    + 1   "token77": 78,' in output and len(output) < 200


@hosts.linux_only
def test_a_terminal_gets_keys_and_a_pipe_gets_the_patch(tmp_path):
    repo = tiny.byte_level(tmp_path).set("tokenizer_config.json", clean_up_tokenization_spaces=True)
    arguments = "fix", repo, "--select", "settings"
    ours, theirs = os.openpty()
    done = subprocess.run(command(*arguments), stdout=theirs, stderr=subprocess.PIPE, env=os.environ | {"TERM": "dumb"})
    os.close(theirs)
    output = os.read(ours, 65536).decode()
    os.close(ours)
    assert output.split() == ["tokenizer_config.json", "clean_up_tokenization_spaces", "old", "true", "new", "false"]
    assert b"get a patch with `> FILE`" in b" ".join(done.stderr.split())
    assert max(map(len, done.stderr.splitlines())) <= 100
    assert tokaudit(*arguments).stdout.startswith("--- a/tokenizer_config.json\n")
