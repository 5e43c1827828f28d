import json

import pytest

from support import tiny
from support.runner import swap_two_ids
from tokaudit.commands.diff import render
from tokaudit.commands.diff.compare import compare
from tokaudit.core.options import Options
from tokaudit.report.formats.view import View
from tokaudit.run.session import Session


@pytest.fixture(scope="module")
def session():
    with Session() as session:
        yield session


@pytest.mark.parametrize(
    ("change", "rows", "answers"),
    [
        (lambda new: None, 1000, [True, True, True]),
        (lambda new: None, 1128, [False, False, True]),
        (lambda new: None, 1129, [False, False, False]),
        (lambda new: None, None, [None, None, None]),
        (lambda new: new.add_token("<|new|>"), 1000, [True, True, False]),
        (swap_two_ids, 1000, [False, False, False]),
    ],
)
def test_whether_one_can_draft_for_the_other(tmp_path, session, change, rows, answers):
    old = tiny.byte_level(tmp_path / "old").set("config.json", vocab_size=1000)
    change(new := tiny.byte_level(tmp_path / "new"))
    new.set("config.json", vocab_size=rows) if rows else new.remove("config.json")
    result = compare(str(old), str(new), Options(), session)
    document = json.loads(render.as_json(result, View()))
    assert (document["old"]["rows"], document["new"]["rows"]) == (1000, rows)
    assert [each["possible"] for each in document["draft"]] == answers
    for text in (render.as_text(result, View()), render.as_markdown(result, View())):
        assert "1,000 embedding rows" in text and "llama.cpp" in text
