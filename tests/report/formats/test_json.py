import json

import pytest

from support import reports
from tokaudit.core.errors import UsageError
from tokaudit.report.formats import render


@pytest.mark.parametrize("text", [*reports.HOSTILE, "[\n1,\n 2\n]", "\\##["], ids=lambda text: ascii(text[:16]))
def test_hostile_text_survives_in_harmless_ascii(text):
    report = reports.hostile(text)
    output = render(report, "json")
    assert json.loads(output) == report.to_dict()
    assert output.isascii() and output.replace("\n", "").isprintable()
    assert "##[" not in output


def test_a_list_of_ids_takes_one_line():
    assert '"encode": [27, 91, 348, 11129, 91, 29],' in render(reports.failing(), "json")


def test_an_unknown_format_names_the_known_ones():
    with pytest.raises(UsageError, match="text, json"):
        render(reports.failing(), "yaml")
