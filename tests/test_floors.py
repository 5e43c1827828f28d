"""The lower bounds in pyproject.toml. Run these under `uv pip install --resolution lowest-direct` too."""

import tomllib
from pathlib import Path

import pytest

from tokaudit.programs.worker.templating import _environment

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]


def test_every_requirement_has_a_floor():
    groups = [PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()]
    assert [each for group in groups for each in group if ">=" not in each and not each.startswith("tokaudit")] == []


@pytest.mark.parametrize("expression", ["messages[::-1][0].content", "messages[0].get('reasoning_content', 'a')"])
def test_minijinja_takes_what_published_templates_use(expression):
    preamble = "{% set messages = [{'content': 'a'}] %}{% include 'chat' %}"
    assert _environment(f"{{{{ {expression} }}}}").render_str(preamble) == "a"
