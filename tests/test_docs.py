import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_the_page_of_checks_is_current():
    generator = runpy.run_path(str(ROOT / "docs/generate_checks.py"))
    assert generator["PAGE"].read_text("utf-8") == generator["page"](), "Run: python docs/generate_checks.py"


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([\w./-]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
