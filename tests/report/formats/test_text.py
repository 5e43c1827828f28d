import re
from dataclasses import replace

import pytest
from rich.cells import cell_len

from support import reports
from tokaudit.core.finding import Severity, Witness
from tokaudit.report.formats import render
from tokaudit.report.formats.view import View
from tokaudit.report.model import CheckResult, Report, Status

COLOR = re.compile(r"\x1b\[[\d;]*m")


def shown(report, **view):
    return render(report, "text", View(**view))


def shown_witness(view=None, **witness):
    return render(reports.report_of(reports.finding(witness=Witness(**witness))), "text", view)


def test_the_verdict_leads_and_an_error_has_its_proof_place_and_fix():
    output = shown(reports.failing(), width=120)
    assert output.startswith("FAIL  example/model @ 0123456  1 error\nGPT2Tokenizer · transformers 5.27.1 · 163,840 ")
    assert (
        "model\n"
        "    text    <|im_end|>\n"
        "    encode  27 91 348 11129 91 29\n"
        "            < | im _end | >\n"
        "    call    163840\n"
        "            <|im_end|>\n"
        "    batch   163840\n"
        "            (encode = tok.encode(text); call = tok(text); batch = tok([text]))\n"
        "    where   tokenizer_config.json:146\n"
        '    fix     delete "extra_special_tokens": {}\n'
    ) in output


def test_a_healthy_tokenizer_fits_one_screen_with_its_minting_counts():
    (audit,) = reports.healthy().audits
    minted = "user text mints: encode 256, call 256, chat 0, chat-text 256"
    checks = (replace(each, headline=minted) if each.id == "special-minting" else each for each in audit.checks)
    output = shown(Report((replace(audit, checks=tuple(checks)),)), width=80)
    assert output.startswith("PASS  example/model @ 0123456  2 warnings, 4 notes\n")
    assert len(output.splitlines()) <= 24
    assert minted in output


def test_a_long_name_narrows_only_the_first_line():
    assert (
        "✗ id-range/default-past-table  7 tokens have ids past the 163,840 embedding\n"
        "  rows, so a prompt that contains one crashes the model\n"
        "    text    <|im_end|>\n"
    ) in shown(reports.report_of(reports.finding(kind="default-past-table")), width=80)


def test_a_note_keeps_its_name_and_some_of_its_message_in_a_narrow_terminal():
    output = shown(reports.report_of(reports.finding(Severity.NOTE, kind="generation-prompt-differs")), width=40)
    assert "id-range/generation-prompt-differs" in output and "tokens have ids past" in output


def test_notes_that_do_not_fit_the_screen_are_still_named():
    output = shown(reports.report_of(*(reports.finding(Severity.NOTE, kind=f"odd-{n}") for n in range(20))), width=80)
    assert re.findall(r"id-range/odd-(\d+)", output) == list(map(str, range(20))) and output.count("\n") <= 24


def test_findings_come_in_order_of_severity():
    output = shown(reports.report_of(*(reports.finding(level) for level in Severity)))
    assert re.findall(r"^(.) (?:1 note  )?id-range", output, re.MULTILINE) == ["✗", "!", "·"]
    assert output.count("    fix ") == 1  # Beside an error, a warning is one sentence.


def test_what_reaches_fail_on_is_shown_in_full():
    report = reports.report_of(reports.finding(Severity.NOTE))
    assert "extra_special_tokens" not in shown(report)
    assert "extra_special_tokens" in shown(report, fail_on=Severity.NOTE)


def test_an_ignored_error_is_not_counted_and_gives_its_reason():
    output = shown(reports.report_of(reports.finding(ignored="resized in training")))
    assert output.startswith("PASS  example/model @ 0123456  1 ignored\n")
    assert "ignored error (resized in training)" in output


def test_checks_that_did_not_run_are_grouped_by_reason():
    output = shown(reports.incomplete())
    assert "blocked  path-agreement, han-roundtrip: the repository's code" in output
    assert output.count("--trust-remote-code") == 1
    assert "crashed  framing: KeyError: 'bos'" in output


def test_a_failed_check_says_why_it_was_cut_short():
    report = Report((reports.audit(reports.check("load", reports.finding(), reason="out of memory")),))
    assert "cut short  load: out of memory" in shown(report)


def test_an_audit_in_which_nothing_ran_says_why():
    output = shown(Report((reports.audit(CheckResult(id="framing", status=Status.SKIP, reason="no BOS")),)))
    assert "no check ran" in output and "framing: no BOS" in output


def test_several_audits_lead_with_the_overall_verdict():
    output = shown(Report(reports.healthy().audits + reports.unavailable().audits + reports.failing().audits))
    assert output.startswith("FAIL  3 audits: 1 fail, 1 unavailable, 1 pass\n")
    assert output.count("was not found") == 1


@pytest.mark.parametrize(("text", "expected"), [(" a ", '" a "'), ("", '""'), ("a\n", "a\\n"), ("a\\n", "a\\\\n")])
def test_the_witness_text_is_unambiguous(text, expected):
    assert f"    text   {expected}\n" in shown_witness(text=text)


def test_long_values_are_elided_around_the_first_difference():
    run = [64, 13] * 5000
    output = shown_witness(
        text="a." * 5000 + "<|end|>" + "a." * 5000,
        results={"encode": [*run, 27, 91, 29, *run], "call": [*run, 163586, *run]},
    )
    assert re.search(r"text    …[a.]+<\|end\|>[a.]+… \(20,007 characters\)", output)
    assert re.search(r"encode  … [\d ]+ 27 91 29 [\d ]+ … \(20,003 ids\)", output)
    assert re.search(r"call    … [\d ]+ 163586 [\d ]+ … \(20,001 ids\)", output)


def test_a_long_text_is_elided_around_what_decoding_lost():
    assert "a\\x04b" in shown_witness(text="a" * 900 + "\x04" + "b" * 90, decoded={"encode": "a" * 900 + "b" * 90})


def test_only_the_differing_ids_are_highlighted():
    output = shown_witness(View(color=True), text="x", results={"encode": [1, 20, 21, 2], "call": [1, 30, 2]})
    assert re.findall(r"\x1b\[1;35m(\d+)", output) == ["20", "21", "30"]


def test_a_verbose_snippet_can_be_pasted():
    snippet = 'if True:\n    print(len("' + "汉 " * 80 + '##[\u202e"))'
    output = shown(reports.report_of(reports.finding(reproduce=snippet)), verbose=True, width=40, encoding="ascii")
    printed = []
    exec(re.search(r"^if True:\n.*", output, re.MULTILINE)[0], {"print": printed.append})
    assert printed == [164]


@pytest.mark.parametrize("width", [40, 100])
def test_lines_fit_the_terminal(width):
    for report in (reports.failing(), reports.healthy(), reports.incomplete(), reports.hostile("汉字 word" * 30)):
        assert max(map(cell_len, shown(report, width=width).splitlines())) <= width


@pytest.mark.parametrize("view", [{"color": True}, {"width": 40, "encoding": "ascii", "verbose": True}], ids=str)
@pytest.mark.parametrize("text", reports.HOSTILE, ids=lambda text: ascii(text[:16]))
def test_hostile_text_stays_text(text, view):
    output = COLOR.sub("", shown(reports.hostile(text), **view))
    assert output.replace("\n", "").isprintable()
    assert output.isascii() or "encoding" not in view
    assert not re.search(r"^\s*::|##\[", output, re.MULTILINE)


@pytest.mark.parametrize(
    ("other", "expected"), [(["x", "yz"], True), (["xy", "z"], False), (["x"] * 17, False), (["x" * 200], False)]
)
def test_pieces_are_shown_where_they_are_short_and_differ(other, expected):
    results = {"encode": [1, 2], "call": [3] * len(other)}
    output = shown_witness(text="xyz", results=results, pieces={"encode": ["xy", "z"], "call": other})
    assert ("xy z" in output) is expected


def test_markup_is_not_read():
    assert "fix    [/bold] [red]x :smile:" in shown(
        reports.report_of(reports.finding(fix="[/bold] [red]x :smile:", witness=None))
    )


def test_warnings_that_overflow_the_screen_keep_a_whole_sentence_and_their_fix():
    point = "A prompt is changed " + "again and " * 15 + "so the model reads 'a. b' wrongly."
    warning = reports.finding(Severity.WARNING, message=f"{point} The details follow.")
    output = " ".join(shown(reports.report_of(*[warning] * 6), width=80).split())
    assert output.count(point) == output.count(warning.fix) == 6 and "details follow" not in output


def test_a_note_is_whole_where_there_is_room():
    message = "Users see garbage, " * 8 + "in the output. That is harmless here."
    assert message in " ".join(shown(reports.report_of(reports.finding(Severity.NOTE, message=message))).split())


def test_a_reason_comes_before_the_many_checks_that_it_blocks():
    blocked = (CheckResult(id=id, status=Status.BLOCKED, reason="It did not load.") for id in reports.CHECK_IDS)
    output = shown(Report((reports.audit(*blocked),)))
    assert "? blocked  22 checks: It did not load.\n" in output and all(id in output for id in reports.CHECK_IDS)


def test_ids_that_no_path_disputes_are_cut_around_the_subject():
    pieces = ["word"] * 50 + ["<|im_end|>"] + ["word"] * 50
    output = shown_witness(text="x", results={"chat": list(range(1000, 1101))}, pieces={"chat": pieces})
    assert " 1050 " in output and "word <|im_end|> word" in output


@pytest.mark.parametrize(
    ("text", "pieces"),
    [("中" * 200, ["\\xe4\\xb8", "\\xad"] * 200), ("ab" * 200, ["[CLS]", *["##ab"] * 200]), (" a" * 200, ["▁a"] * 200)],
    ids=["bytes", "wordpiece", "sentencepiece"],
)
def test_the_text_is_cut_where_the_pieces_part(text, pieces):
    shared = [1] * len(pieces)
    results, spelled = {"a": [*shared, 2], "b": [*shared, 3]}, {"a": [*pieces, "HERE"]}
    assert "HERE" in shown_witness(text=f"{text}HERE{text}", results=results, pieces=spelled)


def test_decodings_are_cut_where_they_part_from_each_other():
    output = shown_witness(text="A" * 500, decoded={"one": "a" * 500 + "LEFT", "other": "a" * 500 + "RIGHT"})
    assert "LEFT" in output and "RIGHT" in output


def test_a_byte_in_a_piece_has_one_backslash():
    pieces = {"call": ["\\xe4\\xb8", "\\xad", "\\n"]}
    output = shown_witness(View(verbose=True), text="中\\n", results={"call": [1, 2, 3]}, pieces=pieces)
    assert " \\xe4\\xb8 \\xad \\\\n\n" in output
