import re

from support import reports
from tokaudit.core.finding import Witness
from tokaudit.report.formats.alignment import render
from tokaudit.report.formats.view import View


def shown(text, paths, missing=None, agree=False, **fields):
    results = {path: list(tokens) for path, tokens in paths.items()}
    pieces = {path: list(tokens.values()) for path, tokens in paths.items()}
    return render(Witness(text=text, results=results, pieces=pieces, **fields), missing or {}, agree, View(width=80))


def column(output, path, id):
    return re.search(rf"^{path} .*\b{id}\b", output, re.MULTILINE)[0].rindex(str(id))


def test_ids_line_up_by_text_position_despite_bos_casing_and_markers():
    output = shown(
        "Tokens here",
        {"encode": {101: "[CLS]", 11: "tok", 12: "##ens", 13: "here"}, "sentencepiece": {21: "▁Tokens", 23: "▁here"}},
    )
    assert output.startswith("DIFFER")
    assert column(output, "encode", 11) == column(output, "sentencepiece", 21)
    assert column(output, "encode", 13) == column(output, "sentencepiece", 23)


def test_the_bytes_of_one_character_each_keep_a_column():
    output = shown("汉a", {"encode": {1: "\ufffd", 2: "\ufffd", 3: "\ufffd", 4: "a"}, "call": {9: "汉", 4: "a"}})
    assert re.search(r"encode +1 +2 +3 +4", output)
    assert column(output, "encode", 4) == column(output, "call", 4)


def test_a_long_text_wraps_and_loses_no_id():
    tokens = {1000 + number: f" word{number}" for number in range(60)}
    output = shown("".join(tokens.values()), {"encode": tokens, "call": tokens}, agree=True)
    assert output.startswith("AGREE  2 text paths give the same ids")
    assert max(map(len, output.splitlines())) <= 80
    assert " ".join(re.findall(r"^call(.*)", output, re.MULTILINE)).split() == list(map(str, tokens))


def test_ids_without_pieces_are_still_shown():
    assert re.search(r"encode +5 +6", render(Witness(text="ab", results={"encode": [5, 6]}), {}, True, View()))


def test_paths_that_fail_or_cannot_run_say_why():
    output = shown("a", {}, dict.fromkeys(["encode", "call"], "code refused"), errors={"tiktoken": "panic"})
    assert "encode, call: code refused" in output
    assert "tiktoken  fails: panic" in output


def test_hostile_pieces_stay_text():
    output = shown("".join(reports.HOSTILE), {"encode": dict(enumerate(reports.HOSTILE))})
    assert output.replace("\n", "").isprintable()
    assert not re.search(r"^\s*::|##\[", output, re.MULTILINE)
