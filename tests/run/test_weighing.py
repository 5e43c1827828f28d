import pytest

from support import tiny
from tokaudit import Kind, Severity, Use, check
from tokaudit.testing import run_audit

GARBLED = Kind("garbled", Severity.ERROR, "Output is garbled.", "Mend it.", affects=Use.DECODE)
WRONG = Kind("wrong", Severity.ERROR, "Ids are wrong.", "Mend it.")


def levels(repo, **findings):
    checks = [check(id)(lambda audit, each=each: [each]) for id, each in findings.items()]
    result = run_audit(repo, checks, static=True)
    return [each.severity for each in result.findings], result


@pytest.mark.parametrize(("build", "level"), [(tiny.byte_level, "error"), (tiny.wordpiece, "note")])
def test_a_harm_to_a_use_that_the_model_lacks_is_a_note(tmp_path, build, level):
    found, result = levels(build(tmp_path), rule=GARBLED("It is garbled"))
    assert found == [level]
    assert ("garbled. That is harmless here" in result.findings[0].message) == (result.verdict == "pass")


def test_only_a_warning_is_excused_by_being_out_of_reach(tmp_path):
    edge, ordinary = (WRONG("Wrong.", severity=level, upstream="a library") for level in ("warning", "error"))
    assert levels(tiny.byte_level(tmp_path), edge=edge, ordinary=ordinary)[0] == ["note", "error"]


def test_an_added_word_is_ordinary_text_and_a_marker_is_not(tmp_path):
    repo = tiny.byte_level(tmp_path)
    for text in ("Zürich", "<think>"):
        repo.add_token(text, special=False)
    texts = ("in Zürich", "a <think>", "a <|im_end|>")
    look = check("look")(lambda audit: audit.measure(ordinary=list(map(audit.is_ordinary, texts))))
    assert run_audit(repo, [look], static=True).check("look").measures["ordinary"] == [True, False, False]
