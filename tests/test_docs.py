import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow
import pytest
import typer
from markdown_it import MarkdownIt
from pyarrow import ipc

from support import tiny
from tokaudit.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "reports/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
GUIDES = ["start", "fine-tune", "serve", "gate", "review", "contribute"]
CLI = typer.main.get_command(app)
ONLY_PARSED = re.compile(r" (?:org|HuggingFaceTB)/|\.gguf|\$| --(?:transformers|python|runtime|server|dask) ")
"""Lines that need the Hub, a server, a heavy runtime or a script's variables."""


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def blocks(page, language):
    return [each.content for each in tokens(page) if each.type == "fence" and each.info == language]


def commands(page):
    return [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("tokaudit ")]


def anchors(page):
    """As GitHub makes them from headings, with a number after each repeat."""
    parsed = tokens(page)
    titles = [parsed[at + 1].content for at, each in enumerate(parsed) if each.type == "heading_open"]
    slugs = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
    return {f"{slug}-{repeats}" if (repeats := slugs[:at].count(slug)) else slug for at, slug in enumerate(slugs)}


@pytest.mark.parametrize("script", ["docs/generate_api.py", "docs/generate_checks.py"])
def test_a_generated_page_is_current(script):
    generator = runpy.run_path(str(ROOT / script))
    assert generator["PAGE"].read_text("utf-8") == generator["page"](), f"Run: python {script}"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files_and_headings(page):
    spans = (span for each in tokens(page) for span in each.children or ())
    links = {link for span in spans if (link := span.attrGet("href") or span.attrGet("src")) and "://" not in link}
    wanted = {}
    for file, _, anchor in (link.partition("#") for link in links):
        wanted.setdefault(page.parent / file if file else page, set()).update(filter(None, [anchor]))
    assert [file for file in wanted if not file.exists()] == []
    assert [(file.name, lost) for file, names in wanted.items() if names and (lost := names - anchors(file))] == []


def options_of(group, prefix=""):
    for name, command in group.commands.items():
        yield from ((prefix + name, flag) for each in command.params for flag in each.opts if flag.startswith("-"))
        if hasattr(command, "commands"):
            yield from options_of(command, f"{name} ")


def test_the_reference_gives_each_command_its_own_options():
    page, real = (ROOT / "docs/reference/commands.md").read_text("utf-8"), set(options_of(CLI))
    with_target = ["check", "diff", "fix", "encode", "training-template", "vectors"]
    documented = {
        (command, flag)
        for flags, names in re.findall(r"^\| (`-.*?) \| (.*?) \|", page, re.M)
        for flag in re.findall(r"`(-[\w-]+)", flags)
        for command in (with_target if names == "any" else names.split(", "))
    }
    assert documented == real
    assert [name for name in CLI.commands if f"`{name}" not in page] == []


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=name_of)
def test_every_command_parses(page):
    for line in commands(page):
        _, name, *arguments = shlex.split(re.split(r" [|>] ", line)[0], comments=True)
        CLI.commands[name].make_context(name, arguments)


@pytest.fixture
def readers_folder(tmp_path):
    """What the guides assume that their reader has."""
    base = tiny.byte_level(tmp_path / "base")
    for name in ("model", "tokenizer"):
        shutil.copytree(base.path, tmp_path / name)
    messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hello there"}]
    files = {
        "chat_template.jinja": tiny.CHATML,
        "train.jsonl": json.dumps({"messages": messages}) + "\n",
        # It is the commands that are on trial, so those that select nothing need not wait for every check.
        "tokaudit.toml": 'select = ["load", "chat-template", "base-parity", "corpus-fit"]\n',
        "models.txt": "./base\n./model\n",
        "port.py": blocks(ROOT / "docs/serve.md", "python")[0],
        "house_rules.py": blocks(ROOT / "docs/contribute.md", "python")[0],
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, "utf-8")
    (tmp_path / "prepared").mkdir()
    rows = pyarrow.table({"input_ids": [[40, 41, 42]], "labels": [[-100, 41, 42]]})
    with ipc.new_stream(str(tmp_path / "prepared/data-00000-of-00001.arrow"), rows.schema) as shard:
        shard.write_table(rows)
    return tmp_path


@pytest.mark.parametrize("guide", GUIDES)
def test_a_guides_commands_run_in_order(guide, readers_folder):
    lines = [line for line in commands(ROOT / f"docs/{guide}.md") if not ONLY_PARSED.search(line)]
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "HF_HUB_OFFLINE": "1"}
    assert lines
    for line in lines:
        done = subprocess.run(
            ["sh", "-c", line], cwd=readers_folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        # The fixtures are sound, but their template lets a message forge a turn, which a review fails.
        expected = (0, 1) if "--profile security" in line else (0,)
        assert done.returncode in expected and "Traceback" not in done.stderr, f"{line}\n{done.stdout}{done.stderr}"
