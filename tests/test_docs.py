import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("script", ["docs/generate_api.py", "docs/generate_checks.py"])
def test_a_generated_page_is_current(script):
    generator = runpy.run_path(str(ROOT / script))
    assert generator["PAGE"].read_text("utf-8") == generator["page"](), f"Run: python {script}"


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([\w./-]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
